//! The model file: safetensors, with one metadata key of JSON. `docs/models.md` specifies it.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::{Model, Origin};
use crate::error::{Error, Result, ensure};
use crate::stage::{Matrices, Pipeline, Stage, Tensor};

/// The newest version of the format. A model is written in the oldest that has all its stages.
pub const FORMAT: u64 = 2;

/// The size of the largest model file.
pub const MAX_BYTES: usize = 1 << 30;

/// The size of the largest safetensors header. A model's takes a few kilobytes.
const MAX_HEADER: u64 = 1 << 20;

const KEY: &str = "couplet";

const _: () =
    assert!(cfg!(target_endian = "little"), "tensors are copied to and from files as they are");

#[derive(Serialize, Deserialize)]
struct Header {
    format: u64,
    #[serde(flatten)]
    origin: Origin,
    forward: Vec<Stage<String>>,
    reverse: Option<Vec<Stage<String>>>,
    checksum: String,
}

/// A model as its file holds it.
pub(super) struct Contents {
    json: String,
    pub tensors: BTreeMap<String, Tensor>,
    pub checksum: String,
    pub format: u64,
}

impl Contents {
    pub fn of(model: &Model) -> Self {
        let mut tensors = BTreeMap::<String, Tensor>::new();
        // A tensor is named after its first use, and stored once.
        let mut name_tensors = |direction: &str, pipeline: &Pipeline| -> Vec<Stage<String>> {
            let named = pipeline.stages().into_iter().enumerate().map(|(index, stage)| {
                let Ok(stage) = stage.map(|role, tensor| {
                    let known = tensors.iter().find(|(_, other)| Arc::ptr_eq(other, tensor));
                    let name = known.map_or_else(
                        || format!("{direction}.{index}.{role}"),
                        |(name, _)| name.clone(),
                    );
                    tensors.insert(name.clone(), tensor.clone());
                    Ok::<_, std::convert::Infallible>(name)
                });
                stage
            });
            named.collect()
        };
        let forward = name_tensors("forward", &model.forward);
        let reverse = model.reverse.as_ref().map(|pipeline| name_tensors("reverse", pipeline));
        let mut header = Header {
            format: forward
                .iter()
                .chain(reverse.iter().flatten())
                .map(Stage::format)
                .fold(1, u64::max),
            origin: model.origin.clone(),
            forward,
            reverse,
            checksum: String::new(),
        };
        let json =
            |header: &Header| serde_json::to_string(header).expect("a header has only string keys");
        header.checksum = checksum(&json(&header), &tensors);
        Self { json: json(&header), tensors, checksum: header.checksum, format: header.format }
    }
}

/// XXH3-128 of the JSON with an empty checksum, then of each tensor's values in order of name.
fn checksum(json: &str, tensors: &BTreeMap<String, Tensor>) -> String {
    let mut hash = Xxh3::new();
    hash.update(json.as_bytes());
    tensors.values().for_each(|tensor| hash.update(bytemuck::cast_slice(tensor.values())));
    format!("{:032x}", hash.digest128())
}

pub(super) fn encode(model: &Model) -> Result<Vec<u8>> {
    let Contents { json, tensors, .. } = Contents::of(model);
    let views = tensors.iter().map(|(name, tensor)| {
        Ok((
            name,
            TensorView::new(
                Dtype::F32,
                tensor.shape().to_vec(),
                bytemuck::cast_slice(tensor.values()),
            )?,
        ))
    });
    let views = views.collect::<Result<Vec<_>, SafeTensorError>>().map_err(Error::input)?;
    safetensors::serialize(views, Some(HashMap::from([(KEY.to_owned(), json)])))
        .map_err(Error::input)
}

pub(super) fn read(path: &Path) -> Result<Model> {
    let mut file = std::fs::File::open(path)?;
    let len = file.metadata()?.len();
    ensure!(
        len <= MAX_BYTES as u64,
        "a model file of {} MiB is past the limit of {} MiB",
        len >> 20,
        MAX_BYTES >> 20
    );
    let mut bytes = vec![];
    (&mut file).take(8).read_to_end(&mut bytes)?;
    check_start(&bytes)?;
    bytes.reserve(len as usize);
    bytes = crate::scratch::in_huge_pages(bytes);
    file.take(MAX_BYTES as u64).read_to_end(&mut bytes)?;
    decode(&path.to_string_lossy(), &bytes)
}

fn check_start(bytes: &[u8]) -> Result<()> {
    let header_len = bytes.first_chunk().map(|&start| u64::from_le_bytes(start));
    ensure!(
        header_len.is_some_and(|len| len <= MAX_HEADER),
        "this is not a Couplet model: it does not start with a safetensors header"
    );
    Ok(())
}

pub(super) fn decode(name: &str, bytes: &[u8]) -> Result<Model> {
    let damaged =
        |error: &dyn std::fmt::Display| Error::input(format!("the model file is damaged: {error}"));
    check_start(bytes)?;
    let (header_len, metadata) =
        SafeTensors::read_metadata(bytes).map_err(|error| match error {
            SafeTensorError::InvalidHeaderLength | SafeTensorError::MetadataIncompleteBuffer => {
                damaged(&"it is truncated, or longer than its header says")
            }
            error => damaged(&error),
        })?;
    let json = metadata.metadata().as_ref().and_then(|keys| keys.get(KEY));
    let json = json.ok_or_else(|| Error::input("this safetensors file is not a Couplet model"))?;

    #[derive(Deserialize)]
    struct Version {
        format: u64,
    }
    let Version { format } = serde_json::from_str(json).map_err(|error| damaged(&error))?;
    if format > FORMAT {
        let cause =
            format!("the model has format {format}, which is newer than this release's {FORMAT}");
        return Err(Error::input(cause).with_help("upgrade Couplet"));
    }
    let header: Header = serde_json::from_str(json).map_err(|error| damaged(&error))?;

    // The library has checked that the tensors' shapes add up to the bytes that are there.
    let data = &bytes[8 + header_len..];
    let mut tensors = BTreeMap::new();
    for (name, info) in metadata.tensors() {
        let shape = <[usize; 3]>::try_from(&info.shape[..])
            .ok()
            .filter(|shape| info.dtype == Dtype::F32 && !shape.contains(&0));
        let shape = shape
            .ok_or_else(|| damaged(&format_args!("\"{name}\" is not a batch of f32 matrices")))?;
        let mut tensor = Matrices::zeros(shape);
        bytemuck::cast_slice_mut(tensor.values_mut())
            .copy_from_slice(&data[info.data_offsets.0..info.data_offsets.1]);
        tensors.insert(name, Arc::new(tensor));
    }
    if checksum(&json.replacen(&header.checksum, "", 1), &tensors) != header.checksum {
        return Err(damaged(&"its checksum does not match, so it was edited or corrupted"));
    }

    let resolve = |stages: &Vec<Stage<String>>| -> Result<Vec<Stage>> {
        let find = |_, name: &String| {
            tensors
                .get(name)
                .cloned()
                .ok_or_else(|| damaged(&format_args!("it has no tensor \"{name}\"")))
        };
        stages.iter().map(|stage| stage.map(find)).collect()
    };
    let (forward, reverse) =
        (resolve(&header.forward)?, header.reverse.as_ref().map(resolve).transpose()?);
    let model = Model::new(name, header.origin, &forward, reverse.as_deref())
        .map_err(|error| damaged(&error))?;
    Ok(Model { checksum: header.checksum.into(), ..model })
}
