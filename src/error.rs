//! The one error type: what went wrong, in which file, and the way out.

use std::fmt::{self, Display, Write};
use std::path::{Path, PathBuf};

/// The result of anything in Couplet that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A picture, a model or a setting cannot be used.
    Input,
    /// The operating system refused a read or a write.
    Io(std::io::ErrorKind),
    /// A GPU is missing, too small for the job, or failed.
    Device,
    /// The work was asked to stop.
    Stopped,
    /// Training went astray, and gave no model.
    Diverged,
}

/// A failure. It displays as `file: cause`; [`Error::help`] may say what to do.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    path: Option<PathBuf>,
    cause: String,
    help: Option<String>,
}

impl Error {
    fn new(kind: ErrorKind, cause: impl Display) -> Self {
        let cause = cause.to_string();
        Self { kind, path: None, cause, help: None }
    }

    /// An error of the kind [`ErrorKind::Input`].
    pub fn input(cause: impl Display) -> Self {
        Self::new(ErrorKind::Input, cause)
    }

    pub(crate) fn device(cause: impl Display) -> Self {
        Self::new(ErrorKind::Device, cause)
    }

    pub(crate) fn diverged(cause: impl Display) -> Self {
        Self::new(ErrorKind::Diverged, cause)
    }

    pub(crate) fn stopped(cause: impl Display) -> Self {
        Self::new(ErrorKind::Stopped, cause)
    }

    /// Names the file at fault, unless one is named already.
    #[must_use]
    pub fn at(mut self, path: impl AsRef<Path>) -> Self {
        self.path.get_or_insert_with(|| path.as_ref().to_owned());
        self
    }

    /// Names the part of a file that is at fault.
    pub(crate) fn within(self, part: impl Display) -> Self {
        Self { cause: format!("{part}: {}", self.cause), ..self }
    }

    /// Adds what follows from the cause.
    pub(crate) fn and(self, more: impl Display) -> Self {
        Self { cause: format!("{}; {more}", self.cause), ..self }
    }

    /// Says what the user can do about it.
    #[must_use]
    pub fn with_help(mut self, help: impl Display) -> Self {
        self.help = Some(help.to_string());
        self
    }

    /// What the error is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The file at fault.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The cause, without the file.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// The way out, where one is known.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.path {
            write!(f, "{}: ", Printable(&path.to_string_lossy()))?;
        }
        Printable(&self.cause).fmt(f)
    }
}

impl std::error::Error for Error {}

/// As its `path`, `cause` and `help`.
impl serde::Serialize for Error {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let path = self.path().map(Path::to_string_lossy);
        serde_json::json!({ "path": path, "cause": self.cause, "help": self.help })
            .serialize(serializer)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io(error.kind()), error)
    }
}

/// Adds a file's name to any failure.
pub(crate) trait At<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<Error>> At<T> for Result<T, E> {
    fn at(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| error.into().at(path))
    }
}

/// Returns an input error with a formatted cause unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($cause:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::input(format_args!($($cause)+)));
        }
    };
}
pub(crate) use ensure;

/// Displays text from a file or its name with control characters escaped, so that it cannot
/// steer a terminal or forge a line.
#[derive(Debug)]
pub struct Printable<'a>(pub &'a str);

impl Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c.is_control() {
            true => write!(f, "{}", c.escape_default()),
            false => f.write_char(c),
        })
    }
}

/// `1 picture`, `2 pictures`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
