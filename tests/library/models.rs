//! Model files, and what a model accepts.

use couplet::{Csl, Model, Shape, Stack};

use crate::engine;
use crate::support::{faces, largest_difference};

/// Written by the first release of each format. Never make them again: they stand for the files that users keep.
pub const FORMAT_1: &[u8] = include_bytes!("../data/format-1/model.safetensors");
pub const NETWORK_1: &[u8] = include_bytes!("../data/format-1/network.safetensors");
pub const BAKER_2: &[u8] = include_bytes!("../data/format-2/baker.safetensors");
pub const STYLE_2: &[u8] = include_bytes!("../data/format-2/style.safetensors");

fn stored(name: &str) -> Stack {
    let picture = image::open(format!("tests/data/format-{name}.png")).unwrap();
    Stack::new(
        Shape::grey(picture.width() as usize, picture.height() as usize),
        picture.into_bytes(),
    )
    .unwrap()
}

#[test]
fn a_model_of_format_1_opens_whole() {
    let [model, network] = [FORMAT_1, NETWORK_1].map(|bytes| Model::from_bytes(bytes).unwrap());
    assert_eq!(
        (network.info().method.as_str(), network.to_bytes().unwrap().as_slice()),
        ("network", NETWORK_1)
    );
    for (model, input, output) in [
        (model.reversed().unwrap(), "forward", "reverse"),
        (model.clone(), "input", "forward"),
        (network, "input", "network"),
    ] {
        let found = engine().load(&model).unwrap().apply(&stored(&format!("1/{input}"))).unwrap();
        assert!(largest_difference(found.levels(), stored(&format!("1/{output}")).levels()) <= 1);
    }
    let info = model.info();
    assert_eq!((info.method.as_str(), info.pairs), ("csl", 200));
    assert_eq!(
        info.settings,
        serde_json::json!({ "components": 2, "dim": 5, "grid": [3, 2], "patch": [4, 4], "seed": 7 })
    );
}

#[test]
fn a_model_of_format_2_opens_whole() {
    for (file, method, results) in
        [(BAKER_2, "baker", &["baker"][..]), (STYLE_2, "network", &["style", "style-back"])]
    {
        let (mut model, mut picture) = (Model::from_bytes(file).unwrap(), stored("1/input"));
        assert_eq!(
            (model.info().method.as_str(), model.to_bytes().unwrap().as_slice()),
            (method, file)
        );
        for name in results {
            let found = engine().load(&model).unwrap().apply(&picture).unwrap();
            picture = stored(&format!("2/{name}"));
            assert!(largest_difference(found.levels(), picture.levels()) <= 1);
            model = model.reversed().unwrap_or(model);
        }
    }
}

#[test]
fn a_saved_model_is_the_same_model() {
    let (engine, folder) = (engine(), tempfile::tempdir().unwrap());
    let pairs = engine.shrink(faces(Shape::grey(17, 22), 60, 1), 3).unwrap();
    assert_eq!(
        [pairs.source().shape(), pairs.target().shape()],
        [Shape::grey(5, 7), Shape::grey(15, 21)]
    );
    let trained = engine.train(&pairs, Csl::default().components(2).seed(u64::MAX)).unwrap();
    for model in [Model::open("bspline").unwrap(), trained] {
        let path = folder.path().join("model");
        model.save(&path).unwrap();
        let opened = Model::open(&path).unwrap();
        assert!(
            opened.checksum() == model.checksum()
                && opened.to_bytes().unwrap() == model.to_bytes().unwrap()
        );
        assert!(
            engine.load(&opened).unwrap().apply(pairs.source()).unwrap()
                == engine.load(&model).unwrap().apply(pairs.source()).unwrap()
        );
        assert_ne!(model.reversed().unwrap().checksum(), model.checksum());
    }
}

#[test]
fn the_built_in_models_are_small() {
    for (name, most) in [("csl", 7_000_000), ("face", 1_000_000), ("photo", 1_000_000)] {
        assert!(Model::open(name).unwrap().to_bytes().unwrap().len() < most, "{name}");
    }
}

/// A stored model with its metadata and values edited, and a checksum that fits them, computed
/// as `docs/models.md` says.
pub fn forged(file: &[u8], edit: impl FnOnce(&mut serde_json::Value, &mut [f32])) -> Vec<u8> {
    let (header_len, metadata) = safetensors::SafeTensors::read_metadata(file).unwrap();
    let mut json: serde_json::Value =
        serde_json::from_str(&metadata.metadata().as_ref().unwrap()["couplet"]).unwrap();
    let mut values: Vec<f32> = bytemuck::pod_collect_to_vec(&file[8 + header_len..]);
    edit(&mut json, &mut values);

    let tensors: std::collections::BTreeMap<_, _> = metadata
        .tensors()
        .into_iter()
        .map(|(name, info)| {
            let data = &bytemuck::cast_slice(&values)[info.data_offsets.0..info.data_offsets.1];
            (
                name,
                safetensors::tensor::TensorView::new(info.dtype, info.shape.clone(), data).unwrap(),
            )
        })
        .collect();
    json["checksum"] = "".into();
    let hashed: Vec<u8> = json
        .to_string()
        .bytes()
        .chain(tensors.values().flat_map(|tensor| tensor.data().iter().copied()))
        .collect();
    json["checksum"] = format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&hashed)).into();
    safetensors::serialize(tensors, Some([("couplet".to_owned(), json.to_string())].into()))
        .unwrap()
}

#[test]
fn bad_model_files_are_refused_with_their_cause() {
    assert!(Model::from_bytes(&forged(FORMAT_1, |_, _| ())).is_ok());
    let flipped = |at: usize| [&FORMAT_1[..at], &[FORMAT_1[at] ^ 1], &FORMAT_1[at + 1..]].concat();
    let sigma = FORMAT_1.windows(4).position(|bytes| bytes == b"0.35").unwrap();
    let cases = [
        (vec![], "not a Couplet model"),
        (b"\x89PNG\r\n\x1a\n....".to_vec(), "not a Couplet model"),
        (b"\x02\0\0\0\0\0\0\0{}".to_vec(), "not a Couplet model"),
        (FORMAT_1[..100].to_vec(), "truncated"),
        (FORMAT_1[..FORMAT_1.len() - 1].to_vec(), "truncated"),
        (flipped(FORMAT_1.len() - 4), "edited"),
        (flipped(sigma + 3), "edited"),
        (
            forged(FORMAT_1, |json, _| *json = serde_json::json!({ "format": 3 })),
            "format 3, which is newer",
        ),
        (forged(FORMAT_1, |_, values| values[9] = f32::NAN), "not a number"),
        (
            forged(FORMAT_1, |json, _| {
                json["forward"][0]["grid"]["picture"]["width"] = u64::MAX.into()
            }),
            "past the limit",
        ),
        (
            forged(FORMAT_1, |json, _| json["forward"][0]["grid"]["patch"][0] = 5.into()),
            "has the shape",
        ),
        (forged(FORMAT_1, |json, _| json["reverse"][1]["maps"] = "other".into()), "no tensor"),
        (
            forged(FORMAT_1, |json, _| json["forward"].as_array_mut().unwrap().reverse()),
            "do not lead",
        ),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    for (bytes, cause) in cases {
        std::fs::write(&file, bytes).unwrap();
        let error = Model::open(&file).unwrap_err();
        assert!(
            error.cause().contains(cause) && error.path() == Some(file.path()),
            "{error}, not {cause}"
        );
    }
    let one_way =
        Model::from_bytes(&forged(FORMAT_1, |json, _| json["reverse"] = ().into())).unwrap();
    assert!(one_way.reversed().unwrap_err().cause().contains("one direction"));
}

#[test]
fn bad_pictures_are_refused_with_their_cause() {
    let (runner, face) =
        (engine().load(&Model::open("csl").unwrap()).unwrap(), Shape::grey(24, 30));
    let errors = [
        (Stack::new(face, vec![0_u8; 721]).err(), "whole number"),
        (Stack::<u8>::new(Shape::grey(0, 3), vec![]).err(), "no pixels"),
        (runner.apply(&faces(Shape::grey(30, 24), 1, 0)).err(), "is 30x24"),
        (runner.apply(&Stack::new(face, vec![f32::NAN; 720]).unwrap()).err(), "not numbers"),
        (runner.apply_into(face, &[0_u8; 720], &mut [0; 5]).err(), "needs 11520"),
        (couplet::Pairs::new(faces(face, 2, 0), faces(face, 3, 0)).err(), "cannot pair"),
    ];
    for (error, cause) in errors {
        assert!(
            error.as_ref().is_some_and(|error| error.cause().contains(cause)),
            "{error:?}, not {cause}"
        );
    }
    assert_eq!(runner.apply(&Stack::<u16>::new(face, vec![]).unwrap()).unwrap().count(), 0);
}
