//! The members of a tar, grouped into WebDataset samples.

use std::cell::Cell;
use std::io::{self, Read};
use std::path::{Component, Path};
use std::sync::Arc;

use tar::EntryType;

use super::{Found, Visit};
use crate::error::{Error, Result, ensure};
use crate::job::entry::{Content, Entry, Flow, Member, Place};
use crate::picture::{check_file_size, is_picture_name};

const BLOCK: u64 = 512;

/// The most bytes from one member to the next: its header, long names, and padding.
const MAX_HEADER: u64 = 16 << 20;

/// The most members of a sample. Names such as `face.00001.png` would make a whole tar one sample,
/// which must be held at once. Further members count as a sample each.
const MAX_MEMBERS: usize = 256;

/// Counts what is read, and refuses to go past a limit.
struct Metered<'a, R> {
    reader: R,
    position: &'a Cell<u64>,
    limit: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position.get() > self.limit.get() {
            return Err(io::Error::other(format!(
                "a member's header is past the limit of {} MiB",
                MAX_HEADER >> 20
            )));
        }
        self.reader
            .read(buffer)
            .inspect(|&len| self.position.update(|position| position + len as u64))
    }
}

pub(crate) fn read(path: &Path, reader: impl Read, visit: Visit) -> Flow {
    let (position, limit) = (Cell::new(0), Cell::new(MAX_HEADER));
    let mut archive = tar::Archive::new(Metered { reader, position: &position, limit: &limit });
    // Tars that were joined with `cat` are read to the end.
    archive.set_ignore_zeros(true);
    let (file, mut sample, mut sample_size, mut end) = (Arc::from(path), Vec::new(), 0, 0);
    let mut members = 0;
    for member in archive.entries().map_err(damaged)? {
        let mut member = member.map_err(damaged)?;
        let key = sample_key(&member.path_bytes()).to_vec();
        members = if std::mem::replace(&mut sample, key) == sample { members + 1 } else { 1 };
        let continues_sample = (2..=MAX_MEMBERS).contains(&members);
        sample_size =
            member.size().saturating_add(if continues_sample { sample_size + BLOCK } else { 0 });
        check_file_size(sample_size).map_err(|error| {
            error.within(format_args!("sample {}", String::from_utf8_lossy(&sample)))
        })?;

        limit.set(position.get() + member.size() + MAX_HEADER);
        let entry = entry(&file, &mut member, continues_sample)?;
        let start = std::mem::replace(&mut end, position.get().next_multiple_of(BLOCK));
        visit(Found::Entry(Entry { size: end - start, ..entry }))?;
    }
    if position.get() < end + BLOCK {
        return Err(damaged("it ends without its closing blocks").into());
    }
    Ok(())
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    // The rest of the library's message quotes the header, whatever bytes it holds.
    let cause = cause.to_string();
    let cause = cause.split(':').next().unwrap_or_default();
    Error::input(format!("the tar is truncated, damaged or compressed: {cause}"))
}

/// WebDataset's rule: the path up to the first dot of its last part.
fn sample_key(path: &[u8]) -> &[u8] {
    let name = path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
    &path[..path[name..].iter().position(|&byte| byte == b'.').map_or(path.len(), |dot| name + dot)]
}

fn entry(
    file: &Arc<Path>,
    member: &mut tar::Entry<impl Read>,
    continues_sample: bool,
) -> Result<Entry> {
    let (name, mut header) =
        (member.path().map_err(damaged)?.into_owned(), member.header().clone());
    let mut extensions = Vec::new();
    if !header.entry_type().is_pax_global_extensions() {
        for extension in member.pax_extensions().map_err(damaged)?.into_iter().flatten().flatten() {
            let key =
                extension.key().ok().filter(|key| !["size", "path", "linkpath"].contains(key));
            extensions.extend(key.map(|key| (key.to_owned(), extension.value_bytes().to_vec())));
        }
    }
    if member.path_bytes() != header.path_bytes() {
        extensions.push(("path".to_owned(), member.path_bytes().into_owned()));
    }
    if let Some(link) =
        member.link_name_bytes().filter(|link| Some(link) != header.link_name_bytes().as_ref())
    {
        extensions.push(("linkpath".to_owned(), link.into_owned()));
    }
    if header.entry_type().is_gnu_sparse() {
        header.set_entry_type(EntryType::Regular);
    }

    let mut bytes = Vec::with_capacity(member.size().min(1 << 20) as usize);
    member.read_to_end(&mut bytes).map_err(damaged)?;
    ensure!(bytes.len() as u64 == member.size(), "the tar is truncated inside {}", name.display());

    let content = if name
        .components()
        .any(|part| !matches!(part, Component::Normal(_) | Component::CurDir))
    {
        Content::Refused(Error::input(
            "its name leads out of the folder that it would be unpacked in",
        ))
    } else {
        match header.entry_type() {
            _ if !is_picture_name(&name) => Content::Other(bytes),
            EntryType::Regular | EntryType::Continuous => Content::Encoded(bytes),
            EntryType::Link | EntryType::Symlink => Content::Refused(
                Error::input("it is a link, and a tar is read only once, in order")
                    .with_help("pack it with tar --dereference --hard-dereference"),
            ),
            _ => Content::Other(bytes),
        }
    };
    let place = Place::Member(Box::new(Member { header, extensions, continues_sample }));
    Ok(Entry { file: file.clone(), name, place, content, size: 0, address: None, face: 0 })
}
