//! Finding the GPUs that this process may use.

use std::sync::atomic::{AtomicU32, Ordering};

use serde::Serialize;
use wgpu::{Backend, DeviceType};

use super::visible;
use crate::{Error, Result};

/// A GPU, or a software driver, that wgpu can open.
#[derive(Clone, Debug, Serialize)]
pub struct Adapter {
    /// The product's name.
    pub name: String,
    /// `vulkan`, `metal` or `dx12`.
    pub api: &'static str,
    /// The driver and its version.
    pub driver: String,
    /// Whether the CPU is standing in for a GPU.
    pub software: bool,
    #[serde(skip)]
    pub(super) inner: wgpu::Adapter,
}

/// The process that first called on the drivers, or zero. A fork's child inherits their state without
/// their threads, and would hang in them.
static OWNER: AtomicU32 = AtomicU32::new(0);

fn check_not_forked() -> Result<()> {
    match OWNER.compare_exchange(0, std::process::id(), Ordering::Relaxed, Ordering::Relaxed) {
        Err(owner) if owner != std::process::id() => Err(Error::device(
            "no GPU can be used after a fork, since the parent process has opened the drivers",
        )
        .with_help("start workers by spawn or forkserver, or give them the CPU")),
        _ => Ok(()),
    }
}

/// What [`Adapters::find`] found.
#[derive(Debug)]
pub struct Adapters {
    /// Hardware GPUs, the best first, as `gpu:N` counts them; or why none may be used.
    pub hardware: Result<Vec<Adapter>>,
    /// Software drivers.
    pub software: Vec<Adapter>,
}

impl Adapters {
    /// Asks the system's drivers. `WGPU_BACKEND` and `CUDA_VISIBLE_DEVICES` narrow the answer.
    pub fn find() -> Self {
        if let Err(error) = check_not_forked() {
            return Self { hardware: Err(error), software: Vec::new() };
        }
        let instance =
            wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
        let mut all = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::all()));
        all.sort_by_cached_key(|adapter| {
            let info = adapter.get_info();
            (
                info.backend == Backend::Dx12,
                info.device_type != DeviceType::DiscreteGpu,
                info.device_pci_bus_id,
            )
        });
        let (software, mut hardware): (Vec<_>, Vec<_>) =
            all.into_iter().map(Adapter::new).partition(|adapter| adapter.software);
        // Windows shows each card once for Vulkan and once for DX12.
        if let Some(api) = hardware.first().map(|adapter| adapter.api) {
            hardware.retain(|adapter| adapter.api == api);
        }
        Self { hardware: visible::narrow(hardware), software }
    }

    /// The hardware GPU of that number.
    pub fn gpu(&self, index: usize) -> Result<&Adapter> {
        let all = self.hardware.as_ref().map_err(Error::clone)?;
        all.get(index).ok_or_else(|| match all.len() {
            0 => Error::device("no hardware GPU was found").with_help(
                "install the GPU's Vulkan, Metal or DX12 driver, or use --device cpu; in a container, \
                 NVIDIA's driver needs NVIDIA_DRIVER_CAPABILITIES=graphics,compute,utility",
            ),
            count => Error::device(format!("there is no gpu:{index}; the last is gpu:{}", count - 1)).with_help("`couplet devices` lists them"),
        })
    }

    /// The first software driver.
    pub fn software(&self) -> Result<&Adapter> {
        check_not_forked()?;
        self.software.first().ok_or_else(|| {
            Error::device("no software driver was found")
                .with_help("install lavapipe (mesa-vulkan-drivers on Debian), or use --device cpu")
        })
    }
}

impl Adapter {
    fn new(inner: wgpu::Adapter) -> Self {
        let info = inner.get_info();
        Self {
            name: info.name,
            api: info.backend.to_str(),
            driver: format!("{} {}", info.driver, info.driver_info).trim().to_owned(),
            software: info.device_type == DeviceType::Cpu,
            inner,
        }
    }
}
