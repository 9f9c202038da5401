//! Members of an output tar.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::PathBuf;

use tar::{Builder, Header};

use crate::job::Progress;
use crate::job::entry::Place;
use crate::job::worker::{Item, State};
use crate::picture::Format;
use crate::{Error, Result, files};

/// The two empty blocks that close a tar.
pub(super) const END: [u8; 1024] = [0; 1024];

/// The members of all samples in which nothing failed or lacks a face, and the number of pictures among them.
pub(super) fn pack(
    items: &[Item],
    bytes: &[u8],
    format: Option<Format>,
    progress: &Progress,
) -> Result<(Vec<u8>, u64)> {
    let (mut builder, mut pictures) =
        (Builder::new(Vec::with_capacity(bytes.len() + 1024 * (items.len() + 1))), 0);
    for sample in items.chunk_by(|_, next| next.entry.continues_sample()) {
        let failures = failures(sample, format);
        if !failures.is_empty() {
            let note = |error: Error| match sample.len() {
                1 => error,
                members => error.and(format_args!("its sample of {members} members is dropped")),
            };
            failures.into_iter().map(note).for_each(|error| progress.fail(error));
            continue;
        }
        if sample.iter().any(|item| matches!(item.state, State::Faceless)) {
            continue;
        }
        for item in sample {
            let data = match &item.state {
                State::Made { bytes: range, .. } => &bytes[range.clone()],
                State::Passing(data) => data,
                _ => continue,
            };
            pictures += u64::from(matches!(item.state, State::Made { .. }));
            append(&mut builder, item, new_name(item, format), data)?;
        }
    }
    let mut members = builder.into_inner()?;
    members.truncate(members.len() - END.len());
    Ok((members, pictures))
}

/// The member's name, unless it is the one that it had.
fn new_name(Item { entry, state, .. }: &Item, format: Option<Format>) -> Option<PathBuf> {
    match (&entry.place, state) {
        (Place::Member(_), State::Made { .. }) => format
            .filter(|&format| Format::of_name(&entry.name) != Some(format))
            .map(|format| entry.output_name(format))
            .or((entry.face > 0).then(|| entry.numbered(entry.name.clone()))),
        (Place::Member(_), _) => None,
        _ => Some(entry.output_name(format.unwrap_or(Format::Png))),
    }
}

fn failures(sample: &[Item], format: Option<Format>) -> Vec<Error> {
    let mut names = HashSet::new();
    let failure = |item: &Item| match &item.state {
        State::Failed(error) => Some(error.clone()),
        _ if (format.is_some() || sample.iter().any(|item| item.entry.face > 0))
            && !names.insert(new_name(item, format).unwrap_or_else(|| item.entry.name.clone())) =>
        {
            Some(
                item.entry
                    .blame(Error::input("its output has the name of another member of its sample")),
            )
        }
        _ => None,
    };
    sample.iter().filter_map(failure).collect()
}

fn append(
    builder: &mut Builder<Vec<u8>>,
    item: &Item,
    name: Option<PathBuf>,
    data: &[u8],
) -> Result<()> {
    let (mut header, mut extensions) = match &item.entry.place {
        Place::Member(member) => (member.header.clone(), Cow::Borrowed(&member.extensions[..])),
        // No owner and no date, so that one job always gives the same bytes.
        _ => {
            let mut header = Header::new_ustar();
            header.set_mode(0o644);
            header.set_uid(0);
            header.set_gid(0);
            (header, Cow::default())
        }
    };
    if let Some(name) = name.map(|name| files::portable(&name)) {
        if let Some(ustar) = header.as_ustar_mut() {
            ustar.prefix.fill(0);
        }
        let field = &mut header.as_old_mut().name;
        *field = std::array::from_fn(|index| name.get(index).copied().unwrap_or(0));
        extensions.to_mut().retain(|(key, _)| key != "path");
        if name.len() > field.len() {
            extensions.to_mut().push(("path".to_owned(), name));
        }
    }
    header.set_size(data.len() as u64);
    header.set_cksum();
    builder
        .append_pax_extensions(extensions.iter().map(|(key, value)| (key.as_str(), &value[..])))?;
    Ok(builder.append(&header, data)?)
}
