//! Compiles the kernel's source for the CPU.

fn main() {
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
