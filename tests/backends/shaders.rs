//! Every shader variant is valid WGSL within WebGPU's default limits, and translates for Vulkan,
//! Metal and DX12. None of this needs a GPU.

use couplet::backend::gpu::{Finish, Footprint, Shader};
use couplet::backend::{Cell, Sizes};
use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};

fn variants() -> Vec<Shader> {
    let mut all = vec![
        Shader::Product,
        Shader::Tally,
        Shader::Fold,
        Shader::Peak { rounds: 0 },
        Shader::Peak { rounds: 512 },
    ];
    for level_bytes in [1, 2, 4] {
        all.extend([
            Shader::Load { len: 720, level_bytes },
            Shader::Blend { runs: 2880, threads: 2880, levels: 4, dim: 20, level_bytes },
            Shader::Blend { runs: 2880, threads: 1450, levels: 8, dim: 20, level_bytes },
            Shader::ResampleAcross { level_bytes },
            Shader::ResampleDown { level_bytes },
            Shader::Windows { level_bytes },
            Shader::Cells { side: 4, colours: 3, level_bytes },
            Shader::Store { start: 720, len: 11_521, level_bytes },
            Shader::Shuffle {
                cell: Cell { side: 1 + level_bytes, input: None, output: 1 },
                level_bytes,
            },
        ]);
    }
    for (taps, channels, scale) in [(1, 16, 2), (9, 32, 3), (9, 64, 8)] {
        use Finish::{Add, Mask, Plain, Position, Rectify, Share};
        let sizes = Sizes { taps, inputs: channels, outputs: channels };
        all.extend([
            Shader::Loss { cell: Cell { side: scale, input: None, output: 1 } },
            Shader::Loss { cell: Cell { side: 4, input: Some(1), output: 3 } },
            Shader::WeightGradient { sizes },
        ]);
        for footprint in Footprint::ALL {
            all.push(Shader::Block { channels, footprint: footprint.for_block(channels) });
            all.extend(
                [Plain, Rectify, Add, Position, Share, Mask].map(|finish| Shader::Convolve {
                    sizes,
                    finish,
                    footprint,
                }),
            );
        }
    }
    for (window, dim, components) in [
        (1, 1, 1),
        (20, 20, 1),
        (20, 20, 4),
        (99, 24, 2),
        (99, 25, 9),
        (320, 201, 3),
        (16_384, 256, 32),
    ] {
        all.extend([
            Shader::Project { window, dim },
            Shader::Encode { window, dim, components },
            Shader::Posterior { dim, components },
            Shader::Moments { height: dim, width: window },
            Shader::WeightedMoments { dim, components },
        ]);
    }
    all.extend([1, 25, 100, 101, 128].map(|widest| Shader::Search { widest, columns: 465 }));
    all
}

pub fn every_variant_translates(_: &()) {
    let limits = wgpu::Limits::default();
    for shader in variants() {
        let source = shader.source();
        let module = naga::front::wgsl::parse_str(&source)
            .unwrap_or_else(|error| panic!("{shader:?}: {}", error.emit_to_string(&source)));
        let info = Validator::new(ValidationFlags::all(), Capabilities::default())
            .validate(&module)
            .unwrap_or_else(|error| panic!("{shader:?}: {error:?}"));

        let shared = module
            .global_variables
            .iter()
            .filter(|(_, global)| global.space == naga::AddressSpace::WorkGroup);
        let shared: u32 =
            shared.map(|(_, global)| module.types[global.ty].inner.size(module.to_ctx())).sum();
        assert!(shared <= limits.max_compute_workgroup_storage_size, "{shader:?}: {shared} bytes");
        assert!(
            module.entry_points[0].workgroup_size.iter().product::<u32>()
                <= limits.max_compute_invocations_per_workgroup,
            "{shader:?}"
        );

        assert!(!spv::write_vec(&module, &info, &Default::default(), None).unwrap().is_empty());
        let options = msl::Options {
            lang_version: (2, 0),
            fake_missing_bindings: true,
            ..Default::default()
        };
        let (_, translated) =
            msl::write_string(&module, &info, &options, &Default::default()).unwrap();
        assert!(translated.entry_point_names.iter().all(Result::is_ok), "{shader:?}");
        let (options, pipeline) = (
            hlsl::Options { fake_missing_bindings: true, ..Default::default() },
            Default::default(),
        );
        let translated = hlsl::Writer::new(&mut String::new(), &options, &pipeline)
            .write(&module, &info, None)
            .unwrap();
        assert!(translated.entry_point_names.iter().all(Result::is_ok), "{shader:?}");
    }
}

/// So a new kernel cannot be left out of the list above.
pub fn every_file_is_used(_: &()) {
    let sources: String = variants().into_iter().map(Shader::source).collect();
    let mut paths = vec![std::path::PathBuf::from("shaders")];
    while let Some(path) = paths.pop() {
        match path.read_dir() {
            Ok(children) => paths.extend(children.map(|child| child.unwrap().path())),
            Err(_) => assert!(
                sources.contains(&std::fs::read_to_string(&path).unwrap()),
                "{} is in no variant",
                path.display()
            ),
        }
    }
}
