//! What travels through a job: one picture, or one other member of a tar.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, ErrorKind, Result};
use crate::picture::{Format, MAX_FILE_BYTES, Raster, Shape, check_file_size, decode};

pub(crate) struct Entry {
    /// The file that holds it.
    pub file: Arc<Path>,
    /// Its path below the inputs, or in its tar.
    pub name: PathBuf,
    pub place: Place,
    pub content: Content,
    /// Its share of the inputs' bytes.
    pub size: u64,
    /// A hash of where it lies, whatever the path's spelling. A stream lies nowhere.
    pub address: Option<u64>,
    /// Which of its picture's faces it stands for, from zero.
    pub face: usize,
}

#[derive(Clone)]
pub(crate) enum Place {
    File {
        /// Whether its output's name needs the old extension to be unique.
        keeps_extension: bool,
        /// See [`crate::files::stamp`].
        stamp: u64,
    },
    Member(Box<Member>),
    /// Of a stack or a stream of frames.
    Row(usize),
}

#[derive(Clone)]
pub(crate) struct Member {
    pub header: tar::Header,
    /// Pax records, which hold whatever the header has no room for.
    pub extensions: Vec<(String, Vec<u8>)>,
    /// Whether it belongs to the same WebDataset sample as the member before it.
    pub continues_sample: bool,
}

pub(crate) enum Content {
    /// Still in its file.
    Unread,
    Encoded(Vec<u8>),
    Raw(Raster),
    /// No picture. It passes through.
    Other(Vec<u8>),
    /// It cannot be used, which is known without reading it.
    Refused(Error),
}

impl Entry {
    /// The name of its output in `format`.
    pub fn output_name(&self, format: Format) -> PathBuf {
        self.numbered(match self.place {
            Place::File { keeps_extension: true, .. } => {
                self.name.with_added_extension(format.extension())
            }
            _ => self.name.with_extension(format.extension()),
        })
    }

    /// A picture's second face is `name.2.png`, which in a tar keeps it in the same sample.
    pub fn numbered(&self, name: PathBuf) -> PathBuf {
        match (self.face, name.extension()) {
            (1.., Some(extension)) => {
                name.with_extension((self.face + 1).to_string()).with_added_extension(extension)
            }
            _ => name,
        }
    }

    /// The entry of one of its faces, which has no content.
    pub fn for_face(&self, face: usize) -> Self {
        let mut place = self.place.clone();
        if let Place::Member(member) = &mut place {
            member.continues_sample |= face > 0;
        }
        Self {
            file: self.file.clone(),
            name: self.name.clone(),
            place,
            content: Content::Unread,
            face,
            ..*self
        }
    }

    /// Its name, with `/` between the parts.
    pub fn name_as_text(&self) -> String {
        String::from_utf8_lossy(&crate::files::portable(&self.name)).into_owned()
    }

    pub fn is_picture(&self) -> bool {
        !matches!(self.content, Content::Other(_))
    }

    pub fn continues_sample(&self) -> bool {
        matches!(&self.place, Place::Member(member) if member.continues_sample)
    }

    /// Puts this entry's name on an error.
    pub fn blame(&self, error: Error) -> Error {
        match self.place {
            Place::File { .. } => error.at(&self.file),
            Place::Member(_) => {
                error.within(format_args!("member {}", self.name.display())).at(&self.file)
            }
            Place::Row(row) => error.within(format_args!("picture {row}")).at(&self.file),
        }
    }

    /// Reads the content if it is still in its file, and returns it.
    fn bytes(&mut self) -> Result<&[u8]> {
        if let Content::Unread = self.content {
            check_file_size(self.size)?;
            let mut bytes = Vec::with_capacity(self.size as usize + 1);
            std::fs::File::open(&self.file)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
            self.content = Content::Encoded(bytes);
        }
        match &self.content {
            Content::Encoded(bytes)
            | Content::Other(bytes)
            | Content::Raw(Raster { bytes, .. }) => Ok(bytes),
            Content::Refused(error) => Err(error.clone()),
            Content::Unread => Ok(&[]),
        }
    }

    pub fn content_hash(&mut self) -> Result<u64> {
        let hash = xxh3_64(self.bytes()?);
        // Bare levels do not tell their own layout, as a file does.
        Ok(match &self.content {
            Content::Raw(raster) => xxh3_64(format!("{hash:x} {}", raster.layout).as_bytes()),
            _ => hash,
        })
    }

    /// Takes the picture out, with the format of its file. See [`decode`] for `accept`.
    pub fn take_picture(
        &mut self,
        accept: &dyn Fn(Shape) -> Result<()>,
    ) -> Result<(Raster, Option<Format>)> {
        self.bytes()?;
        let (raster, format) = match std::mem::replace(&mut self.content, Content::Unread) {
            Content::Raw(raster) => accept(raster.layout.shape).map(|()| (raster, None)),
            Content::Encoded(bytes) => {
                decode(&bytes, accept).map(|(raster, format)| (raster, Some(format)))
            }
            _ => Err(Error::input("it is not a picture")),
        }?;
        raster.check_range().map(|()| (raster, format))
    }
}

/// Why work ended early.
#[derive(Clone, Debug)]
pub(crate) enum Halt {
    /// This output cannot be made, but others may be.
    Failed(Error),
    /// Nothing more can be done: the disk is full, say, or the device is gone.
    Fatal(Error),
    /// The caller has had enough.
    Stopped,
}

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl Halt {
    /// A stop or a device's failure ends the job, and any other error its own output.
    pub fn of(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Stopped => Self::Stopped,
            ErrorKind::Device => Self::Fatal(error),
            _ => Self::Failed(error),
        }
    }

    /// Names the file at fault, unless one is named already.
    pub fn at(self, path: &Path) -> Self {
        match self {
            Self::Failed(error) => Self::Failed(error.at(path)),
            other => other,
        }
    }
}

pub(crate) type Flow<T = ()> = Result<T, Halt>;
