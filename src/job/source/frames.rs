//! PNM frames one after another, as `ffmpeg -f image2pipe` writes them.

use std::io::Read;
use std::path::Path;

use super::{Found, Visit, row};
use crate::error::{Result, ensure};
use crate::job::entry::{Content, Flow};
use crate::picture::frame_len;

/// The size of the largest header of a frame.
const MAX_HEADER: usize = 4096;

pub(super) fn read(path: &Path, mut reader: impl Read, visit: Visit) -> Flow {
    let (file, mut ahead) = (path.into(), Vec::new());
    for index in 0.. {
        let Some(frame) = next(&mut reader, &mut ahead)
            .map_err(|error| error.within(format_args!("frame {index}")))?
        else {
            break;
        };
        visit(Found::Entry(row(
            &file,
            Path::new(""),
            index,
            frame.len(),
            Content::Encoded(frame),
        )))?;
    }
    Ok(())
}

/// Cuts the next frame off the stream. `ahead` holds what was read past the one before.
fn next(reader: &mut impl Read, ahead: &mut Vec<u8>) -> Result<Option<Vec<u8>>> {
    let mut fill = |ahead: &mut Vec<u8>, len: usize| {
        reader.take(len.saturating_sub(ahead.len()) as u64).read_to_end(ahead)
    };
    fill(ahead, MAX_HEADER)?;
    let gap = ahead.len() - ahead.trim_ascii_start().len();
    if gap == ahead.len() && gap < MAX_HEADER {
        return Ok(None);
    }
    let len = gap + frame_len(&ahead[gap..])?;
    fill(ahead, len)?;
    ensure!(ahead.len() >= len, "the stream ends after {} of its {len} bytes", ahead.len());
    let frame = ahead[gap..len].to_vec();
    ahead.drain(..len);
    Ok(Some(frame))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Seeded mutation fuzzing: whatever the damage, frames are cut from the stream in order.
    #[test]
    fn frames_are_consecutive_parts_of_the_stream() {
        let frames: [&[u8]; 4] = [
            b"P5\n2 1\n255\nab",
            b"P6 # note\n1 1 65535\nabcdef",
            b"P4 9 2\nabcd",
            b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 2\nMAXVAL 255\nTUPLTYPE GRAYSCALE_ALPHA\nENDHDR\nab",
        ];
        let split = |mut stream: &[u8]| {
            let mut ahead = Vec::new();
            std::iter::from_fn(|| next(&mut stream, &mut ahead).ok().flatten()).collect::<Vec<_>>()
        };
        assert_eq!(split(&frames.join(&b'\n')), frames);

        let times = std::env::var("COUPLET_CASES").map_or(1, |times| times.parse().unwrap());
        for seed in 0..5000 * times {
            let (mut rng, mut stream) = (fastrand::Rng::with_seed(seed), frames.concat());
            for _ in 0..rng.usize(1..4) {
                let at = rng.usize(..stream.len());
                stream.splice(
                    at..at + rng.usize(..2),
                    vec![b"0 19#\nP\xff"[rng.usize(..8)]; rng.usize(..11)],
                );
            }
            let rest = split(&stream).iter().try_fold(&stream[..], |rest, frame| {
                rest.trim_ascii_start().strip_prefix(&frame[..])
            });
            assert!(rest.is_some(), "seed {seed}");
        }
    }
}
