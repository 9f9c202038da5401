//! Paths, and what the file system says about them.

use std::fs::Metadata;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

/// The folder that holds a file.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The path without links or dots, or as it is if that cannot be known.
pub(crate) fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// The last part of a path, even of `.` or `..`.
pub(crate) fn own_name(path: &Path) -> PathBuf {
    path.file_name()
        .map_or_else(|| real(path).file_name().unwrap_or_default().into(), PathBuf::from)
}

/// Writes a file whole or not at all, and through to the disk.
pub(crate) fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // A file in the folder's place is reported as "not a directory" below, not as "file exists" here.
    if !folder_of(path).exists() {
        std::fs::create_dir_all(folder_of(path))?;
    }
    // It gets the permissions of any other file, where `tempfile` would make it private.
    let create = |path: &Path| std::fs::File::create_new(path);
    let mut file = tempfile::Builder::new().prefix(".couplet-").make_in(folder_of(path), create)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// A path's bytes with `/` between its parts, on every system.
pub(crate) fn portable(path: &Path) -> Vec<u8> {
    let bytes = path.as_os_str().as_encoded_bytes().iter();
    bytes.map(|&byte| if byte == std::path::MAIN_SEPARATOR as u8 { b'/' } else { byte }).collect()
}

/// A hash of a path that is the same in every release and on every system.
pub(crate) fn path_hash(path: &Path) -> u128 {
    xxh3_128(&portable(path))
}

/// A hash that ignores letter case.
pub(crate) fn folded_hash(path: &Path) -> u128 {
    match path.to_str() {
        Some(text) => xxh3_128(text.to_lowercase().as_bytes()),
        None => xxh3_128(&path.as_os_str().as_encoded_bytes().to_ascii_lowercase()),
    }
}

/// The same for every path that leads to one file or folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity(u128);

pub(crate) fn identity(path: &Path) -> io::Result<Identity> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        path.metadata()
            .map(|metadata| Identity(u128::from(metadata.dev()) << 64 | u128::from(metadata.ino())))
    }
    #[cfg(not(unix))]
    path.canonicalize().map(|path| Identity(path_hash(&path)))
}

/// When a file was last written, in nanoseconds since 1970.
pub(crate) fn modified(metadata: &Metadata) -> u64 {
    let age =
        metadata.modified().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    age.map_or(0, |age| age.as_nanos() as u64)
}

/// Changes whenever a file does, without reading it. The change time catches a file that was
/// replaced by one of the same size and date.
pub(crate) fn stamp(metadata: &Metadata) -> u64 {
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        [metadata.ctime() as u64, metadata.ctime_nsec() as u64]
    };
    #[cfg(not(unix))]
    let changed = [0; 2];
    xxh3_64(bytemuck::bytes_of(&[metadata.len(), modified(metadata), changed[0], changed[1]]))
}
