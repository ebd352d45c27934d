//! Compiles the kernel's source for the CPU.

/// Lists the status page's files, for the binary to hold.
fn embed_page() -> std::io::Result<()> {
    let variable = |name| std::env::var(name).map_err(std::io::Error::other);
    let folder = std::path::Path::new(&variable("CARGO_MANIFEST_DIR")?).join("src/export/page");
    println!("cargo::rerun-if-changed=src/export/page");
    let mut entries = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let name = entry?.file_name();
        if name.as_encoded_bytes().ends_with(b".d.ts") {
            continue;
        }
        entries.push(format!(
            "({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/src/export/page/\", {name:?})))"
        ));
    }
    entries.sort();
    std::fs::write(variable("OUT_DIR")? + "/page.rs", format!("&[{}]", entries.join(",")))
}

fn main() {
    embed_page().expect("the status page is in src/export/page");
    println!("cargo::rerun-if-changed=kernels");
    cc::Build::new()
        .cpp(true)
        .cpp_link_stdlib(None)
        .std("c++17")
        .opt_level(2)
        .flag("-fno-exceptions")
        .file("kernels/host.cpp")
        .compile("rdmapulse_kernel");
}
