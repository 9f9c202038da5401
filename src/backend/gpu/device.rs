//! An open device: its buffers and pipelines, and the error scopes inside which all work runs.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};

use wgpu::{Buffer, BufferUsages, ErrorFilter};

use super::fault::Faults;
use super::profile::{Cost, Profile};
use super::{Adapter, Shader, Tiles};
use crate::{Error, Result, lock};

/// The words of a kernel's uniform.
pub(super) type Params = [u32; 16];

pub(super) fn params(leading: &[usize]) -> Params {
    std::array::from_fn(|index| leading.get(index).map_or(0, |&value| value as u32))
}

/// The multiply-adds that a submission aims for: about 100 ms on a slow GPU. Desktop drivers end one
/// that takes two seconds.
const LONG: usize = 10_000_000_000;

pub(super) struct Device {
    pub adapter: Adapter,
    pub raw: wgpu::Device,
    pub queue: wgpu::Queue,
    pub profile: Mutex<Option<Profile>>,
    pub faults: Arc<Faults>,
    /// The multiply-adds from which dispatches go in a further submission.
    pub long: usize,
    pub tiles: Tiles,
    pipelines: Mutex<HashMap<Shader, wgpu::ComputePipeline>>,
    /// Why the device can no longer be trusted.
    broken: Arc<OnceLock<String>>,
    /// The counter of `tally.wgsl`, and what it will hold once all submissions have run.
    pub tally: (Buffer, Mutex<u32>),
}

/// One dispatch. The buffers bind in order.
pub(super) struct Launch<'a> {
    pub shader: Shader,
    pub buffers: Vec<&'a Buffer>,
    pub workgroups: [usize; 3],
    pub cost: Cost,
}

fn failed(cause: &str) -> Error {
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
    /// Its submissions are `smaller` times shorter than usual.
    pub fn open(
        adapter: &Adapter,
        faults: Arc<Faults>,
        smaller: usize,
        tiles: Tiles,
    ) -> Result<Self> {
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
        let (raw, queue) = pollster::block_on(adapter.inner.request_device(&descriptor))
            .map_err(|error| failed(&error.to_string()))?;

        let broken = Arc::<OnceLock<String>>::default();
        let (lost, uncaptured) = (broken.clone(), broken.clone());
        raw.set_device_lost_callback(move |_, message| {
            drop(lost.set(format!("the device was lost. {message}")))
        });
        raw.on_uncaptured_error(Arc::new(move |error| drop(uncaptured.set(error.to_string()))));
        let counter = raw.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: 4,
            usage: BufferUsages::STORAGE | BufferUsages::COPY_SRC,
            mapped_at_creation: false,
        });
        Ok(Self {
            adapter: adapter.clone(),
            raw,
            queue,
            profile: Mutex::default(),
            faults,
            long: (LONG / smaller).max(1),
            tiles,
            pipelines: Mutex::default(),
            broken,
            tally: (counter, Mutex::new(0)),
        })
    }

    /// Marks the device as not to be trusted again.
    pub fn fail(&self, cause: impl std::fmt::Display) -> Error {
        failed(self.broken.get_or_init(|| cause.to_string()))
    }

    pub fn has_failed(&self) -> bool {
        self.broken.get().is_some()
    }

    /// Runs `work`, and fails if the device reported anything meanwhile.
    pub fn guarded<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let scopes = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory]
            .map(|filter| self.raw.push_error_scope(filter));
        // wgpu panics when it finds during a wait that the device is gone.
        let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            Err(self.fail(panic.downcast_ref::<String>().map_or("its driver gave up", |text| text)))
        });
        for scope in scopes.into_iter().rev() {
            pollster::block_on(scope.pop()).map(|error| self.fail(error));
        }
        self.broken.get().map_or(result, |cause| Err(failed(cause)))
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
                bytes.div_ceil(1 << 20),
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
        self.buffer(size_of::<Params>(), BufferUsages::UNIFORM | BufferUsages::COPY_DST)
    }

    pub fn constants(&self, params: Params) -> Result<Buffer> {
        self.uniform().inspect(|buffer| self.write(buffer, bytemuck::bytes_of(&params)))
    }

    /// Room to read back `bytes` and the tally.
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
}
