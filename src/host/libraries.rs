//! Finds the versions of installed libraries, without running anything.

use std::fs;
use std::path::{Path, PathBuf};

const DOCA_VERSION_FILES: [&str; 2] = ["/opt/mellanox/doca/VERSION", "/opt/mellanox/doca/applications/VERSION"];

/// The rdma-core release of the libibverbs that this process has loaded, or else of the system's.
pub fn rdma_core() -> Option<String> {
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let loaded = maps.lines().filter_map(|line| line.find('/').map(|path| PathBuf::from(&line[path..])));
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let installed = [multiarch.as_str(), "/usr/lib64", "/usr/lib"].map(|dir| Path::new(dir).join("libibverbs.so.1"));
    loaded.chain(installed.iter().filter_map(|link| link.canonicalize().ok())).find_map(|path| release_of(&path))
}

/// The release of DOCA, if it is installed.
pub fn doca() -> Option<String> {
    DOCA_VERSION_FILES.iter().find_map(|path| Some(fs::read_to_string(path).ok()?.split_whitespace().next()?.into()))
}

/// rdma-core names the library `libibverbs.so.1.ABI.RELEASE`.
fn release_of(library: &Path) -> Option<String> {
    let (_abi, release) = library.file_name()?.to_str()?.strip_prefix("libibverbs.so.1.")?.split_once('.')?;
    release.split_whitespace().next().filter(|release| release.contains('.')).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_release_is_the_tail_of_the_librarys_name() {
        let release = |name| release_of(Path::new(name));
        assert_eq!(release("/usr/lib64/libibverbs.so.1.14.44.0").as_deref(), Some("44.0"));
        assert_eq!(release("/usr/lib64/libibverbs.so.1.14.50.0 (deleted)").as_deref(), Some("50.0"));
        assert_eq!(release("/usr/lib64/libibverbs.so.1.0.0"), None);
        assert_eq!(release("/usr/lib64/libmlx5.so.1.24.44.0"), None);
    }
}
