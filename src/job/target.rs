//! What kind of output a job has, told by its name.

use std::io::IsTerminal;
use std::path::Path;

use super::Options;
use super::sink::Container;
use super::source::{Input, Kind, Stream, has_extension, is_compressed};
use crate::error::{At, Error, Result, ensure};
use crate::files;
use crate::picture::Format;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Folder,
    Picture(Format),
    File(Container),
    Pipe(Container),
}

impl Target {
    /// Also checks that the inputs and options suit it.
    pub fn new(inputs: &[Input], output: &Path, options: &Options) -> Result<Self> {
        ensure!(!output.as_os_str().is_empty(), "the output has no name");
        let is_folder = output.is_dir()
            || output
                .as_os_str()
                .as_encoded_bytes()
                .last()
                .is_some_and(|&last| std::path::is_separator(last.into()));
        let in_rows = |input: &Input| match &input.kind {
            Kind::Files(paths) => paths.len() == 1 && inputs.len() == 1,
            Kind::Stack | Kind::Stream(Stream::Frames | Stream::Picture, _) => true,
            Kind::Folder | Kind::Tar | Kind::Stream(Stream::Tar, _) => false,
        };
        let target = match Format::of_name(output) {
            _ if output == Path::new("-") => Self::Pipe(if inputs.iter().all(in_rows) {
                Container::Frames
            } else {
                Container::Tar
            }),
            _ if is_folder => Self::Folder,
            Some(format) => Self::Picture(format),
            None if has_extension(output, "tar") => Self::File(Container::Tar),
            None if has_extension(output, "npy") => Self::File(Container::Stack),
            None => Self::Folder,
        };
        target.check(inputs, output, options).at(if let Self::Pipe(_) = target {
            Path::new("standard output")
        } else {
            output
        })?;
        Ok(target)
    }

    fn check(self, inputs: &[Input], output: &Path, options: &Options) -> Result<()> {
        ensure!(
            self == Self::Folder || options.shard.is_none(),
            "shards cannot share one file; give a folder as the output"
        );
        match self {
            Self::Pipe(_) => {
                ensure!(
                    !std::io::stdout().is_terminal(),
                    "it is a terminal, which cannot show pictures"
                );
            }
            Self::Picture(format) => {
                ensure!(
                    options.format.is_none_or(|asked| asked == format),
                    "its extension and --format disagree"
                );
            }
            Self::File(Container::Stack) => {
                ensure!(
                    options.format.is_none(),
                    "a stack holds bare levels, so --format does not apply"
                );
            }
            Self::File(_) => {}
            Self::Folder => {
                ensure!(
                    !output.exists() || output.is_dir(),
                    "it is a file, but its name is not that of a picture, a .tar or a .npy"
                );
                let unwritten = is_compressed(output)
                    || ["avif", "heic", "jxl", "mp4"]
                        .iter()
                        .any(|extension| has_extension(output, extension));
                ensure!(
                    !unwritten || output.is_dir(),
                    "Couplet does not write this kind of file; an output is a folder, a picture, a .tar or a .npy"
                );
                for input in inputs.iter().filter(|input| matches!(input.kind, Kind::Folder)) {
                    let own = files::identity(&input.path)?;
                    let is_input = |path: &Path| files::identity(path).is_ok_and(|it| it == own);
                    if is_input(output) || is_input(&output.join(&input.prefix)) {
                        let cause = format!(
                            "the outputs would lie among their inputs in {}",
                            input.path.display()
                        );
                        return Err(Error::input(cause).with_help(
                            "give another output folder, which may be inside the input",
                        ));
                    }
                }
            }
        }
        Ok(())
    }
}
