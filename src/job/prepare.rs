//! All that is done to an entry by itself: whether it is needed, decoding, and the tasks that take
//! one picture at a time.

use super::Options;
use super::entry::{Content, Entry, Flow, Halt, Place};
use super::faces::{Finder, Known, hash_of};
use super::ledger::Ledger;
use super::records::Recipe;
use super::sink::Sink;
use super::task::{Action, Work};
use super::worker::{Item, State};
use crate::picture::{Format, Raster, Shape, with_level};
use crate::{Face, Result, files};

/// A decoded picture, with the format of its file if it had one.
type Picture = (Raster, Option<Format>);

impl Work<'_> {
    /// Adds an item for each output of an entry that is still to be made.
    pub fn prepare(&self, mut entry: Entry, sink: &dyn Sink, items: &mut Vec<Item>) -> Flow {
        let state = match (&mut entry.content, &self.action) {
            (Content::Other(bytes), _) => {
                Ok(Some((Recipe::default(), State::Passing(std::mem::take(bytes)))))
            }
            (_, Action::Align(size, finder, ledger)) => self
                .align(&mut entry, sink, (*size, finder, ledger.as_deref()))
                .map(|(faces, state)| {
                    items.extend(faces);
                    state.map(|state| (Recipe::default(), state))
                }),
            _ => self.whole(&mut entry, sink),
        };
        let (recipe, state) = match state {
            Ok(Some(prepared)) => prepared,
            Ok(None) => return Ok(()),
            Err(Halt::Failed(error)) => (Recipe::default(), State::Failed(entry.blame(error))),
            Err(halt) => return Err(halt),
        };
        items.push(Item { entry, recipe, state });
        Ok(())
    }

    fn decode(&self, entry: &mut Entry) -> Result<Picture> {
        let (mut raster, format) = entry.take_picture(&|shape| self.accept(shape))?;
        let Options { size, fit, keep_metadata, .. } = *self.options;
        if let Some(size) = size {
            raster = fit.resize(raster, size);
        }
        if !keep_metadata {
            (raster.metadata.exif, raster.metadata.other) = (None, false);
        }
        Ok((raster, format))
    }

    /// For the tasks that give one output.
    fn whole(&self, entry: &mut Entry, sink: &dyn Sink) -> Flow<Option<(Recipe, State)>> {
        let known = self.finder().map(|finder| finder.known(entry)).transpose()?;
        let salt = known.as_ref().map_or(0, Known::hash);
        let Some(recipe) = sink.admit(entry, &mut |entry| Ok(entry.content_hash()? ^ salt))? else {
            return Ok(None);
        };
        let (raster, format) = self.decode(entry)?;
        let shape = raster.layout.shape;
        let raster = match (&self.action, known) {
            (Action::Render(style), _) => with_level!(raster.layout.depth, |T| {
                let mut levels = raster.levels::<T>().into_owned();
                style.render_in_place(shape, &mut levels);
                raster.with_levels(shape, levels)
            }),
            (Action::Photos(runner, _), Some(known)) => {
                let faces = known.find(&raster)?;
                let made = with_level!(raster.layout.depth, |T| {
                    runner
                        .run::<T>(shape, &raster.levels(), &faces)
                        .map(|made| raster.with_levels(made.shape(), made.into_levels()))
                });
                let made = made.map_err(Halt::of)?;
                self.progress.found(entry, faces.len());
                self.progress
                    .count(|counts| counts.large_faces += runner.too_large(shape, &faces) as u64);
                made
            }
            _ => raster,
        };
        Ok(Some((recipe, State::Decoded(raster, format))))
    }

    /// An item for each face that is still to be made, and what else stands for the entry.
    fn align(
        &self,
        entry: &mut Entry,
        sink: &dyn Sink,
        (size, finder, ledger): ([usize; 2], &Finder, Option<&Ledger>),
    ) -> Flow<(Vec<Item>, Option<State>)> {
        let (known, content) = (finder.known(entry)?, entry.content_hash()?);
        let (source, mut picture) = (content ^ known.hash(), None);
        let name = match entry.place {
            Place::Member(_) if entry.file.is_file() => {
                format!("{}/{}", files::own_name(&entry.file).display(), entry.name_as_text())
            }
            _ => entry.name_as_text(),
        };
        let is_listed = matches!(known, Known::Listed(_));
        let faces = match (ledger.and_then(|ledger| ledger.recall(&name, source, content)), known) {
            (_, Known::Listed(faces)) | (Some(faces), _) => faces,
            (None, known) => known.find(&picture.insert(self.decode(entry)?).0)?,
        };

        let mut items = Vec::new();
        for (number, face) in faces.iter().enumerate() {
            let mut own = entry.for_face(number);
            if number > 0 && matches!(entry.place, Place::File { .. }) {
                sink.format(&own, None)
                    .map_or(Ok(()), |format| self.claim(&own.output_name(format)))?;
            }
            let Some(recipe) = sink.admit(&mut own, &mut |_| Ok(content ^ hash_of(&[*face])))?
            else {
                continue;
            };
            let (photo, format) = match &picture {
                Some(picture) => picture,
                None => picture.insert(self.decode(entry)?),
            };
            items.push(Item {
                entry: own,
                recipe,
                state: State::Decoded(aligned(photo, face, size)?, *format),
            });
        }
        // A sheet may be of some pictures alone, so one that it leaves out keeps what it has.
        if let Some(ledger) = ledger.filter(|_| !(is_listed && faces.is_empty())) {
            // The output's own sheet listed all of a photo's faces, so a row that it lacks was deleted.
            let (meant, mut number) = (is_listed && ledger.is_read, faces.len());
            while sink.retire(&entry.for_face(number), meant)? {
                number += 1;
            }
            ledger.note(name, source, (content, is_listed), &faces).map_err(Halt::Fatal)?;
        }
        self.progress.found(entry, faces.len());
        Ok((items, faces.is_empty().then_some(State::Faceless)))
    }
}

fn aligned(photo: &Raster, face: &Face, size @ [width, height]: [usize; 2]) -> Result<Raster> {
    let shape = photo.layout.shape;
    with_level!(photo.layout.depth, |T| {
        Ok(photo.with_levels(
            Shape { width, height, ..shape },
            face.cut::<T>(shape, &photo.levels(), size)?,
        ))
    })
}
