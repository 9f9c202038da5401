//! Joins a job's inputs to its outputs, through one or more runs of the pipeline.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::entry::{Content, Entry, Flow, Halt, Place};
use super::faces::Finder;
use super::outputs::Outputs;
use super::pipeline::{self, Push};
use super::records::Recipe;
use super::sink::{Container, Destination, Loose, Serial, WholeFile};
use super::source::{self, Found, Input};
use super::survey::Survey;
use super::target::Target;
use super::task::Work;
use super::{Job, Options};
use crate::picture::Format;
use crate::{Error, files};

pub(super) struct Route<'a> {
    job: &'a Job,
    work: &'a Work<'a>,
    found: AtomicBool,
}

impl<'a> Route<'a> {
    pub fn new(job: &'a Job, work: &'a Work<'a>) -> Self {
        Self { job, work, found: AtomicBool::new(false) }
    }

    /// Whether any shard had anything to do.
    pub fn found_anything(&self) -> bool {
        self.found.load(Ordering::Relaxed)
    }

    pub fn run(&self) -> Flow {
        let Job { inputs, output, target, options } = self.job;
        let (all, name): (Vec<_>, _) = (inputs.iter().collect(), files::own_name(output));
        let beside = || {
            Outputs::open(files::folder_of(output), false, inputs, options.overwrite)
                .map_err(Halt::Fatal)
        };
        self.or_fail(match *target {
            Target::Folder => self.to_folder(
                &Outputs::open(output, true, inputs, options.overwrite).map_err(Halt::Fatal)?,
            ),
            Target::Picture(format) => self.to_picture(&beside()?, &all, &name, format),
            Target::File(container) => self.to_file(&beside()?, &all, &name, container),
            Target::Pipe(container) => {
                let sink = Serial::new(
                    container,
                    options.format,
                    self.work.progress,
                    Destination::StandardOutput,
                    None,
                );
                self.to_serial(&sink, &all, container, None, &mut Survey::default())
                    .and_then(|()| sink.finish(None, Recipe::default(), false))
            }
        })
    }

    /// Counts the failure of one input or output, and lets the job go on.
    fn or_fail(&self, flow: Flow) -> Flow {
        let Err(Halt::Failed(error)) = flow else { return flow };
        self.work.progress.fail(error);
        Ok(())
    }

    fn job_hash(&self, format: Option<Format>, may_be_jpeg: bool) -> u64 {
        Options { format, ..self.job.options.clone() }.job_hash(&self.work.identity(), may_be_jpeg)
    }

    fn loose<'b>(
        &'b self,
        outputs: &'b Outputs,
        format: Format,
        only_name: Option<&'b Path>,
    ) -> Loose<'b> {
        Loose {
            outputs,
            progress: self.work.progress,
            job: self.job_hash(Some(format), format == Format::Jpeg),
            format,
            only_name,
        }
    }

    /// Reads one input. Outputs that are named in `format` must not collide.
    fn read(
        &self,
        input: &Input,
        except: Option<&Path>,
        format: Option<Format>,
        push: Push,
    ) -> Flow {
        let progress = self.work.progress;
        input.read(except, &mut |found| match found {
            _ if self.work.is_stopped() => Err(Halt::Stopped),
            Found::Skipped => {
                progress.count(|counts| counts.skipped += 1);
                Ok(())
            }
            // A row would be missing.
            Found::Failed(error) if format.is_none() => Err(error.into()),
            Found::Failed(error) => self.or_fail(Err(error.into())),
            Found::Entry(mut entry) => {
                self.found.fetch_or(entry.is_picture(), Ordering::Relaxed);
                // All rows of a stack have one size, so they fail as one.
                if let (Place::Row(0), Content::Raw(raster)) = (&entry.place, &entry.content) {
                    self.work.accept(raster.layout.shape)?;
                }
                // Numbered rows of a single input cannot collide, and a stream's memory stays flat.
                let may_collide =
                    input.is_loose() || (self.job.inputs.len() > 1 && !input.is_tar());
                if let Some(Err(error)) = format
                    .filter(|_| may_collide)
                    .map(|format| self.work.claim(&entry.output_name(format)))
                {
                    entry.content = Content::Refused(error);
                }
                push(entry)
            }
        })
    }

    fn to_folder(&self, outputs: &Outputs) -> Flow {
        let Options { format, shard, .. } = self.job.options;
        let (format, owns) =
            (format.unwrap_or(Format::Png), |key: u64| shard.is_none_or(|shard| shard.owns(key)));
        let (mut tars, others): (Vec<_>, Vec<_>) =
            self.job.inputs.iter().partition(|input| input.is_tar());

        pipeline::run(self.work, &self.loose(outputs, format, None), |push| {
            let mut push = |entry: Entry| {
                if owns(files::path_hash(&entry.name) as u64) { push(entry) } else { Ok(()) }
            };
            others.iter().try_for_each(|input| {
                self.or_fail(self.read(input, outputs.except(), Some(format), &mut push))
            })
        })?;

        tars.sort_by_key(|tar| (files::own_name(&tar.path), &tar.path));
        for (position, tar) in (0..).zip(tars) {
            self.found.fetch_or(!owns(position), Ordering::Relaxed);
            let name =
                if tar.is_stream() { "stdin.tar".into() } else { files::own_name(&tar.path) };
            let claimed = self.work.claim(&name).map_err(|error| Halt::Failed(error.at(&tar.path)));
            if owns(position) {
                self.or_fail(
                    claimed.and_then(|()| self.to_file(outputs, &[tar], &name, Container::Tar)),
                )?;
            }
        }
        Ok(())
    }

    fn to_picture(
        &self,
        outputs: &Outputs,
        inputs: &[&Input],
        name: &Path,
        format: Format,
    ) -> Flow {
        let mut only = None;
        for input in inputs {
            self.read(input, None, None, &mut |entry| match entry.is_picture()
                && only.replace(entry).is_some()
            {
                true => Err(Halt::Fatal(
                    Error::input("it can hold one picture, but there are several")
                        .at(&self.job.output)
                        .with_help("give a folder, a .tar or a .npy as the output"),
                )),
                false => Ok(()),
            })?;
        }
        pipeline::run(self.work, &self.loose(outputs, format, Some(name)), |push| {
            only.map_or(Ok(()), push)
        })
    }

    /// Makes a tar or a stack, whole or not at all.
    fn to_file(
        &self,
        outputs: &Outputs,
        inputs: &[&Input],
        name: &Path,
        container: Container,
    ) -> Flow {
        let (records, progress, format) =
            (&outputs.records, self.work.progress, self.job.options.format);
        let job = self.job_hash(
            format,
            format
                .map_or(inputs.iter().any(|input| input.is_tar()), |format| format == Format::Jpeg),
        );
        // The list of an earlier stack must not stay beside this one.
        let names = Some(name.with_extension("names.txt")).filter(|names| {
            container == Container::Stack
                && (records.has(names)
                    || inputs.iter().any(|input| input.is_loose() || input.is_tar()))
        });

        let faces = self.work.finder().map_or(0, Finder::hash);
        let current = std::cell::LazyCell::new(|| Survey::of(inputs).recipe(job, inputs, faces));
        let is_needed = |name: &Path, decodes: &dyn Fn(&Path) -> bool| {
            outputs.is_needed(name, || *current, decodes).map_err(|error| error.at(&inputs[0].path))
        };
        let is_list = |path: &Path| std::fs::read(path).map_or(true, |list| list.ends_with(b"\n"));
        let names_needed = names.as_ref().map_or(Ok(false), |names| is_needed(names, &is_list));
        if !(is_needed(name, &|path| is_whole(path, container))? | names_needed?) {
            self.found.store(true, Ordering::Relaxed);
            let size: u64 = inputs
                .iter()
                .filter_map(|input| input.path.metadata().ok())
                .map(|metadata| metadata.len())
                .sum();
            progress.count(|counts| {
                (counts.already_done, counts.input_bytes) =
                    (counts.already_done + 1, counts.input_bytes + size)
            });
            return Ok(());
        }

        let create = |name: &Path, heading_len| {
            WholeFile::create(records, name, heading_len).map_err(Halt::Fatal)
        };
        let (file, names) = (
            create(name, Serial::heading_len(container))?,
            names.as_ref().map(|names: &PathBuf| create(names, 0)).transpose()?,
        );
        let (sink, failed, mut survey) = (
            Serial::new(container, format, progress, Destination::File(file), names),
            progress.counts().failed,
            Survey::default(),
        );
        if let Err(halt) = self.to_serial(&sink, inputs, container, outputs.except(), &mut survey) {
            sink.abandon();
            return Err(halt);
        }
        if !self.found_anything() && inputs.len() == self.job.inputs.len() {
            return Ok(());
        }
        // A tar that lacks a sample is not finished, so the next run tries again and says so again.
        let (recipe, is_complete) =
            (survey.recipe(job, inputs, faces), progress.counts().failed == failed);
        let recipe = if is_complete { recipe } else { Recipe { input: 0, ..recipe } };
        sink.finish(Some(records), recipe, is_complete && self.job.target == Target::Folder)
    }

    fn to_serial(
        &self,
        sink: &Serial,
        inputs: &[&Input],
        container: Container,
        except: Option<&Path>,
        survey: &mut Survey,
    ) -> Flow {
        let format =
            (container == Container::Tar).then(|| self.job.options.format.unwrap_or(Format::Png));
        pipeline::run(self.work, sink, |push| {
            inputs.iter().try_for_each(|input| {
                survey.start(input);
                self.read(input, except, format, &mut |entry| {
                    survey.add(&entry);
                    push(entry)
                })
            })
        })
    }
}

/// Whether a tar or a stack can be read to its end.
fn is_whole(path: &Path, container: Container) -> bool {
    match container {
        Container::Stack => source::stack::StackFile::open(path).is_ok(),
        _ => std::fs::File::open(path).is_ok_and(|file| {
            source::tar::read(path, std::io::BufReader::new(file), &mut |_| Ok(())).is_ok()
        }),
    }
}
