//! An open device: buffers, pipelines, submissions, and the checks that catch a failed one.
//!
//! A lost device or a failed allocation can hand back zeros. So all work runs inside error scopes,
//! waits are finite, and every read-back ends in a stamp that the device copies last.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use futures_intrusive::channel::shared::{OneshotReceiver, oneshot_channel};
use wgpu::{Buffer, BufferUsages, ErrorFilter, MapMode, SubmissionIndex};

use super::fault::{Fault, Faults};
use super::profile::{Cost, Profile};
use super::{Adapter, Shader};
use crate::{Error, Result, lock};

/// The words of a kernel's uniform. The last holds the stamp.
pub(super) type Params = [u32; 16];
const STAMP_AT: u64 = size_of::<Params>() as u64 - 4;

pub(super) struct Device {
    pub adapter: Adapter,
    pub raw: wgpu::Device,
    pub queue: wgpu::Queue,
    pub profile: Mutex<Option<Profile>>,
    pub faults: Arc<Faults>,
    pipelines: Mutex<HashMap<Shader, wgpu::ComputePipeline>>,
    /// Why the device can no longer be trusted.
    broken: Arc<OnceLock<String>>,
    stamps: AtomicU32,
}

/// One dispatch. The buffers bind in order.
pub(super) struct Launch<'a> {
    pub shader: Shader,
    pub buffers: Vec<&'a Buffer>,
    pub workgroups: [usize; 3],
    pub cost: Cost,
}

/// The answer to a request to map a buffer.
pub(super) type Mapping = OneshotReceiver<Result<(), wgpu::BufferAsyncError>>;

/// A read-back on its way.
pub(super) struct Download {
    submission: Option<SubmissionIndex>,
    mapping: Mapping,
    len: usize,
    stamp: u32,
    /// Whether [`Fault::Timeout`] was planned for it.
    times_out: bool,
}

pub(super) fn failed(cause: impl std::fmt::Display) -> Error {
    let cause = cause.to_string();
    Error::device(format!(
        "the GPU failed: {}",
        cause.split_whitespace().collect::<Vec<_>>().join(" ")
    ))
}

pub(super) fn too_large(what: impl std::fmt::Display) -> Error {
    Error::device(format!("the job is too large for this GPU: {what}"))
        .with_help("use --device cpu")
}

impl Device {
    pub fn open(adapter: &Adapter, faults: Arc<Faults>) -> Result<Self> {
        // Kernels keep to WebGPU's default limits. Larger buffers only allow larger models.
        let offered = adapter.inner.limits();
        let required_limits = wgpu::Limits {
            max_buffer_size: offered.max_buffer_size,
            max_storage_buffer_binding_size: offered.max_storage_buffer_binding_size,
            ..wgpu::Limits::default().or_worse_values_from(&offered)
        };
        let required_features = adapter.inner.features() & wgpu::Features::TIMESTAMP_QUERY;
        let descriptor =
            wgpu::DeviceDescriptor { required_limits, required_features, ..Default::default() };
        let (raw, queue) =
            pollster::block_on(adapter.inner.request_device(&descriptor)).map_err(failed)?;

        let broken = Arc::<OnceLock<String>>::default();
        let (lost, uncaptured) = (broken.clone(), broken.clone());
        raw.set_device_lost_callback(move |_, message| {
            drop(lost.set(format!("the device was lost. {message}")))
        });
        raw.on_uncaptured_error(Arc::new(move |error| drop(uncaptured.set(error.to_string()))));
        Ok(Self {
            adapter: adapter.clone(),
            raw,
            queue,
            profile: Mutex::default(),
            faults,
            pipelines: Mutex::default(),
            broken,
            stamps: AtomicU32::new(1),
        })
    }

    /// Runs `work`, and fails if the device reported anything meanwhile.
    pub fn guarded<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let scopes = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory]
            .map(|filter| self.raw.push_error_scope(filter));
        let result = work();
        let reported: Vec<_> =
            scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
        match (self.broken.get(), reported.first()) {
            (Some(cause), _) => Err(failed(cause)),
            (None, Some(error)) => Err(failed(error)),
            (None, None) => result,
        }
    }

    /// The bytes in the largest buffer that a kernel can bind and index.
    pub fn largest_binding(&self) -> usize {
        let limits = self.raw.limits();
        limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(1 << 31) as usize
    }

    pub fn buffer(&self, bytes: usize, usage: BufferUsages) -> Result<Buffer> {
        if bytes > self.largest_binding() {
            return Err(too_large(format_args!(
                "it needs a buffer of {} MiB, and the limit is {} MiB",
                bytes >> 20,
                self.largest_binding() >> 20
            )));
        }
        let size = bytes.max(1).next_multiple_of(16) as u64;
        let mapped_at_creation = usage.contains(BufferUsages::MAP_WRITE);
        Ok(self.raw.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation,
        }))
    }

    /// Zeros for kernels to read and write.
    pub fn storage(&self, bytes: usize) -> Result<Buffer> {
        self.buffer(bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)
    }

    pub fn uniform(&self) -> Result<Buffer> {
        self.buffer(
            size_of::<Params>(),
            BufferUsages::UNIFORM | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
        )
    }

    /// Room to read back `bytes` and a stamp.
    pub fn readable(&self, bytes: usize) -> Result<Buffer> {
        self.buffer(bytes.next_multiple_of(4) + 4, BufferUsages::MAP_READ | BufferUsages::COPY_DST)
    }

    pub fn upload<T: bytemuck::Pod>(&self, values: &[T]) -> Result<Buffer> {
        let buffer = self.storage(size_of_val(values))?;
        self.write(&buffer, bytemuck::cast_slice(values));
        Ok(buffer)
    }

    pub fn write(&self, buffer: &Buffer, bytes: &[u8]) {
        let (words, rest) = bytes.split_at(bytes.len() / 4 * 4);
        self.queue.write_buffer(buffer, 0, words);
        if !rest.is_empty() {
            self.queue.write_buffer(
                buffer,
                words.len() as u64,
                &[rest, &[0; 4][rest.len()..]].concat(),
            );
        }
        self.record(|profile| profile.bytes_up += bytes.len());
    }

    /// A kernel's leading parameters, and a stamp that no recent batch has had.
    pub fn params(&self, leading: &[usize]) -> Params {
        let mut params = Params::default();
        params.iter_mut().zip(leading).for_each(|(word, &value)| *word = value as u32);
        params[15] = self.stamps.fetch_add(2, Ordering::Relaxed);
        params
    }

    pub fn encoder(&self) -> wgpu::CommandEncoder {
        self.raw.create_command_encoder(&Default::default())
    }

    /// Adds dispatches to an encoder. While profiling they are submitted and timed at once.
    pub fn encode(&self, encoder: &mut wgpu::CommandEncoder, launches: &[Launch]) -> Result<()> {
        if lock(&self.profile).is_some() {
            self.queue.submit([std::mem::replace(encoder, self.encoder()).finish()]);
            return launches.iter().try_for_each(|launch| self.time(launch));
        }
        let mut pass = encoder.begin_compute_pass(&Default::default());
        launches.iter().try_for_each(|launch| self.dispatch(&mut pass, launch))
    }

    pub fn dispatch(&self, pass: &mut wgpu::ComputePass, launch: &Launch) -> Result<()> {
        if launch.workgroups.iter().any(|&count| count > 65_535) {
            return Err(too_large(format_args!(
                "the {} kernel needs {:?} workgroups",
                launch.shader.name(),
                launch.workgroups
            )));
        }
        let pipeline = lock(&self.pipelines)
            .entry(launch.shader)
            .or_insert_with(|| self.compile(launch.shader))
            .clone();
        let entries = (0..).zip(&launch.buffers).map(|(binding, buffer)| wgpu::BindGroupEntry {
            binding,
            resource: buffer.as_entire_binding(),
        });
        let (layout, entries) = (pipeline.get_bind_group_layout(0), entries.collect::<Vec<_>>());
        let group = self.raw.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &layout,
            entries: &entries,
        });
        let [x, y, z] = launch.workgroups.map(|count| count as u32);
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(x, y, z);
        Ok(())
    }

    fn compile(&self, shader: Shader) -> wgpu::ComputePipeline {
        let label = Some(shader.name());
        let descriptor = wgpu::ShaderModuleDescriptor {
            label,
            source: wgpu::ShaderSource::Wgsl(shader.source().into()),
        };
        let checks = wgpu::ShaderRuntimeChecks {
            force_loop_bounding: false,
            ..wgpu::ShaderRuntimeChecks::checked()
        };
        // SAFETY: the one check left out guards against loops that never end, and keeps compilers
        // from unrolling. Every loop in `shaders/` counts up to a bound that it does not change.
        #[allow(unsafe_code)]
        let module = unsafe { self.raw.create_shader_module_trusted(descriptor, checks) };
        // Every kernel writes its workgroup memory before it reads it.
        let compilation_options = wgpu::PipelineCompilationOptions {
            zero_initialize_workgroup_memory: false,
            ..Default::default()
        };
        self.raw.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: None,
            module: &module,
            entry_point: None,
            compilation_options,
            cache: None,
        })
    }

    /// Submits dispatches whose results stay on the device.
    pub fn run(&self, launches: &[Launch]) -> Result<()> {
        let mut encoder = self.encoder();
        self.encode(&mut encoder, launches)?;
        self.queue.submit([encoder.finish()]);
        Ok(())
    }

    pub fn map(&self, buffer: &Buffer, mode: MapMode) -> Mapping {
        let (sender, receiver) = oneshot_channel();
        buffer.map_async(mode, .., move |result| drop(sender.send(result)));
        receiver
    }

    /// Submits an encoder, ending it with copies of `len` bytes of `from` and of the stamp in `params`.
    pub fn download(
        &self,
        mut encoder: wgpu::CommandEncoder,
        (from, len): (&Buffer, usize),
        (params, values): (&Buffer, &Params),
        to: &Buffer,
    ) -> Download {
        let padded = len.next_multiple_of(4) as u64;
        encoder.copy_buffer_to_buffer(from, 0, to, 0, padded);
        encoder.copy_buffer_to_buffer(params, STAMP_AT, to, padded, 4);
        let fault = self.faults.next();
        match fault {
            Some(Fault::Lost) => self.raw.destroy(),
            Some(Fault::Allocation) => drop(self.raw.create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size: 1 << 60,
                usage: BufferUsages::STORAGE,
                mapped_at_creation: false,
            })),
            Some(Fault::Zeros) => encoder.clear_buffer(to, 0, None),
            Some(Fault::Timeout) | None => {}
        }
        let submission = self.queue.submit([encoder.finish()]);
        self.record(|profile| {
            profile.round_trips += 1;
            profile.bytes_down += len;
        });
        let times_out = matches!(fault, Some(Fault::Timeout));
        Download {
            submission,
            mapping: self.map(to, MapMode::Read),
            len,
            stamp: values[15],
            times_out,
        }
    }

    /// Waits for a read-back into `buffer`, and lends its bytes if the stamp is right.
    pub fn receive<T>(
        &self,
        download: &Download,
        buffer: &Buffer,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        if download.times_out {
            return Err(failed(wgpu::PollError::Timeout));
        }
        let patience = if self.adapter.software { 3600 } else { 60 };
        let wait = wgpu::PollType::Wait {
            submission_index: download.submission.clone(),
            timeout: Some(Duration::from_secs(patience)),
        };
        self.raw.poll(wait).map_err(failed)?;
        mapped(&download.mapping)?;
        let bytes = buffer.get_mapped_range(..).map_err(failed)?;
        if bytes[download.len.next_multiple_of(4)..][..4] != download.stamp.to_ne_bytes() {
            return Err(failed("a batch came back unfinished"));
        }
        let result = read(&bytes[..download.len]);
        drop(bytes);
        buffer.unmap();
        Ok(result)
    }

    /// Reads the first `count` values of a buffer, once all earlier work is done.
    pub fn read<T: bytemuck::Pod>(&self, buffer: &Buffer, count: usize) -> Result<Vec<T>> {
        let len = count * size_of::<T>();
        let (values, params, readable) = (self.params(&[]), self.uniform()?, self.readable(len)?);
        self.write(&params, bytemuck::bytes_of(&values));
        let download = self.download(self.encoder(), (buffer, len), (&params, &values), &readable);
        self.receive(&download, &readable, bytemuck::pod_collect_to_vec)
    }
}

/// Takes the answer to a request whose submission has ended.
pub(super) fn mapped(mapping: &Mapping) -> Result<()> {
    pollster::block_on(mapping.receive())
        .ok_or_else(|| failed("a buffer was never mapped"))?
        .map_err(failed)
}
