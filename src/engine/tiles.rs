//! Large pictures as overlapping tiles of one size, so that a network's memory does not grow with
//! them. Of each tile's result, only the part that its cut edges cannot reach is kept.

use std::ops::Range;

use crate::Result;
use crate::picture::{Level, Shape};
use crate::stage::MAX_ALIGNED_SIDE;

/// The longest side of a tile, in places of the network's grid. Its field then fits a last-level cache, and overlap adds a quarter.
/// It is the same for any number of threads, as the results must be.
const SIDE: usize = 256;

// An aligned network has weights for each place in a picture, so its pictures are never cut.
const _: () = assert!(MAX_ALIGNED_SIDE <= SIDE);

/// The most tiles in hand, and so the most threads on one picture. Each takes up to 20 MB.
const MOST_TOGETHER: usize = 12;

/// Tiles along one axis.
struct Cuts {
    side: usize,
    /// Where each starts, and the part of the picture that it answers for.
    tiles: Vec<(usize, Range<usize>)>,
}

impl Cuts {
    /// Every tile starts on a cell's edge, and ends as far inside one as the picture does.
    fn of_cells(len: usize, reach: usize, cell: usize) -> Self {
        let Self { side, tiles } = Self::new(len.div_ceil(cell), reach);
        let pixels = |(start, kept): (usize, Range<usize>)| {
            (start * cell, kept.start * cell..len.min(kept.end * cell))
        };
        let side = side * cell - (len.next_multiple_of(cell) - len);
        Self { side, tiles: tiles.into_iter().map(pixels).collect() }
    }

    fn new(len: usize, reach: usize) -> Self {
        let inner = len.saturating_sub(2 * reach);
        let count = inner.div_ceil(SIDE - 2 * reach).max(1);
        let step = inner.div_ceil(count);
        let side = len.min(step + 2 * reach);
        let edge = |index: usize| match index {
            0 => 0,
            _ if index == count => len,
            _ => reach + index * step,
        };
        let tiles =
            (0..count).map(|index| ((index * step).min(len - side), edge(index)..edge(index + 1)));
        Self { side, tiles: tiles.collect() }
    }
}

/// Has `run` map pictures, a few tiles for each of `threads` at a time. A pixel's result may depend
/// on those up to `reach` cells away, of `cell` pixels each.
pub(super) fn apply<T: Level>(
    [from, to]: [Shape; 2],
    [reach, cell, threads]: [usize; 3],
    input: &[T],
    output: &mut [T],
    run: impl Fn(Shape, &[T], &mut [T]) -> Result<()>,
) -> Result<()> {
    let [across, down] = from.size().map(|len| Cuts::of_cells(len, reach, cell));
    let (tile, scale) =
        (Shape { width: across.side, height: down.side, ..from }, to.width / from.width);
    if tile == from {
        return run(from, input, output);
    }
    let large = Shape { width: tile.width * scale, height: tile.height * scale, ..to };
    let (columns, each) = (across.tiles.len(), across.tiles.len() * down.tiles.len());
    let place = |index: usize| {
        (index / each, &across.tiles[index % columns], &down.tiles[index % each / columns])
    };

    let (count, mut tiles, mut results) = (input.len() / from.len() * each, Vec::new(), Vec::new());
    let together = (2 * threads).min(MOST_TOGETHER);
    for first in (0..count).step_by(together) {
        let places = (first..count.min(first + together)).map(place);
        tiles.clear();
        for (picture, (left, _), (top, _)) in places.clone() {
            let rows = input[picture * from.len()..].chunks_exact(from.row_len()).skip(*top);
            rows.take(tile.height).for_each(|row| {
                tiles.extend_from_slice(&row[left * from.channels..][..tile.row_len()])
            });
        }
        results.resize(places.len() * large.len(), T::zeroed());
        run(tile, &tiles, &mut results)?;
        for ((picture, (left, kept), (top, rows)), result) in
            places.zip(results.chunks_exact(large.len()))
        {
            let levels = |pixels: usize| pixels * scale * to.channels;
            for y in rows.start * scale..rows.end * scale {
                let row =
                    &result[(y - top * scale) * large.row_len() + levels(kept.start - left)..];
                output[picture * to.len() + y * to.row_len()..]
                    [levels(kept.start)..levels(kept.end)]
                    .copy_from_slice(&row[..levels(kept.len())]);
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kept_parts_cover_the_picture_and_lie_out_of_reach_of_any_cut() {
        for (len, reach) in (1..2000).flat_map(|len| [4, 17, 51].map(|reach| (len, reach))) {
            let (Cuts { side, tiles }, mut end) = (Cuts::new(len, reach), 0);
            assert!(side <= SIDE && (len > SIDE || tiles.len() == 1));
            for (start, kept) in tiles {
                assert!(kept.start == end && !kept.is_empty() && start + side <= len);
                assert!(start == 0 || kept.start >= start + reach);
                assert!(start + side == len || kept.end + reach <= start + side);
                end = kept.end;
            }
            assert_eq!(end, len);
        }
    }
}
