//! Fused inference of a patch model. A block of pictures goes from levels to levels in cache.

use std::sync::{Mutex, OnceLock};

use pulp::{Arch, Simd};
use rayon::prelude::*;

use super::gates::{PackedGates, softmax};
use super::narrow::{self, Pairwise, Weights};
use super::simd::{FEW, LANES, Lanes, Tile, product_in, vectorised};
use super::transpose::{Square, as_rows, centre};
use crate::backend::cover::{self, BAND, Cell};
use crate::backend::panels::{Panels, ROWS};
use crate::picture::Level;
use crate::stage::{Patches, Tensor};

pub struct PatchProgram {
    mean: Tensor,
    origins: Vec<usize>,
    offsets: Vec<usize>,
    project: Panels,
    gates: PackedGates,
    maps: Panels,
    components: usize,
    /// Tiles in a patch's code.
    groups: usize,
    dim: usize,
    bands: Bands,
    /// The same in integers, and their [`Weights::noise`].
    narrow: OnceLock<(Bands, f32)>,
    output_len: usize,
    /// Tables that earlier blocks are done with.
    spare: Mutex<Vec<Tables>>,
}

/// Each cell, with the rows of the code table that it reads.
type Bands = Vec<Vec<(Cell, Vec<usize>)>>;

/// What one thread keeps of a block.
struct Tables {
    picture: Vec<Lanes>,
    code: Vec<Tile>,
    posteriors: Vec<Lanes>,
    mapped: Vec<Tile>,
    /// Levels on their way in or out. Floats here, so that any level type fits and is aligned.
    levels: Vec<Lanes>,
}

impl PatchProgram {
    pub(super) fn new(Patches { project, mixture, blend }: &Patches) -> Self {
        let dim = mixture.gates.dim();
        let groups = dim.div_ceil(ROWS);
        let with_rows = |cell: Cell| {
            let rows =
                cell.patches.iter().flat_map(|patch| (patch * groups * ROWS..).take(dim)).collect();
            (cell, rows)
        };
        Self {
            mean: project.mean.clone(),
            origins: project.grid.origins(),
            offsets: project.grid.offsets(),
            project: Panels::linear(&project.basis),
            gates: PackedGates::new(&mixture.gates),
            maps: Panels::maps(mixture),
            components: mixture.gates.components(),
            groups,
            dim,
            narrow: OnceLock::new(),
            bands: cover::bands(blend)
                .into_iter()
                .map(|band| band.into_iter().map(with_rows).collect())
                .collect(),
            output_len: blend.subspace.grid.picture.len(),
            spare: Mutex::default(),
        }
    }

    pub(super) fn run<T: Level>(&self, arch: Arch, input: &[T], output: &mut [T]) {
        let inputs = input.par_chunks(LANES * self.mean.values().len());
        inputs.zip(output.par_chunks_mut(LANES * self.output_len)).for_each_init(
            Square::new,
            |square, (input, output)| {
                let spare = crate::lock(&self.spare).pop();
                let mut tables = spare.unwrap_or_else(|| self.tables());
                vectorised!(arch, |_simd| self.load(input, square, &mut tables));
                if output.len() > FEW * self.output_len {
                    self.finish::<T, LANES>(arch, &mut tables, square, output);
                } else {
                    self.finish::<T, FEW>(arch, &mut tables, square, output);
                }
                crate::lock(&self.spare).push(tables);
            },
        );
    }

    /// For pictures in the first `USED` lanes.
    fn finish<T: Level, const USED: usize>(
        &self,
        arch: Arch,
        tables: &mut Tables,
        square: &mut Square<T>,
        output: &mut [T],
    ) {
        let floats = |tables: &mut Tables, square: &mut Square<T>, output: &mut [T]| {
            vectorised!(arch, |simd| {
                self.blend::<_, T, USED>(simd, (&self.bands, None), tables, square, output);
            });
        };
        let encode = |tables: &mut Tables| {
            vectorised!(arch, |simd| self.encode::<_, USED>(simd, tables));
        };
        encode(tables);
        if !narrow::suits::<T>(arch) {
            return floats(tables, square, output);
        }
        let (bands, noise) = self.narrow.get_or_init(|| self.narrowed());
        let units = vectorised!(arch, |simd| {
            let codes = tables.mapped.as_flattened_mut();
            let units = narrow::pack::<_, USED>(simd, codes, self.groups * ROWS);
            self.blend::<_, T, USED>(simd, (bands, Some(&units)), tables, square, output);
            units
        });
        narrow::mend((&units, *noise), output, self.output_len, |output| {
            encode(tables);
            floats(tables, square, output);
        });
    }

    fn narrowed(&self) -> (Bands, f32) {
        let mut noise = 0.0;
        let mut narrowed = |(cell, rows): &(Cell, Vec<usize>)| {
            let mut weights = Weights::default();
            cell.panels().for_each(|panel| weights.push(panel, self.dim));
            noise = weights.noise.max(noise);
            let (patches, quads) = (cell.patches.clone(), cell.quads.clone());
            let rows = rows.iter().copied().filter(|row| row % 2 == 0).collect();
            (Cell { patches, quads, panels: weights.columns }, rows)
        };
        (self.bands.iter().map(|band| band.iter().map(&mut narrowed).collect()).collect(), noise)
    }

    fn tables(&self) -> Tables {
        let len = self.mean.values().len();
        Tables {
            picture: bytemuck::zeroed_vec(len),
            code: bytemuck::zeroed_vec(self.groups),
            posteriors: bytemuck::zeroed_vec(self.components),
            mapped: bytemuck::zeroed_vec(self.origins.len() * self.groups),
            levels: bytemuck::zeroed_vec(len.max(BAND)),
        }
    }

    #[inline(always)]
    fn load<T: Level>(&self, input: &[T], square: &mut Square<T>, tables: &mut Tables) {
        let rows = &mut as_rows(&mut tables.levels)[..tables.picture.len()];
        square.gather(input, 0, rows.len(), rows);
        for ((levels, &mean), lanes) in rows.iter().zip(self.mean.values()).zip(&mut tables.picture)
        {
            centre(levels, mean, lanes);
        }
    }

    /// Projects each patch, and mixes the components' maps of its code.
    #[inline(always)]
    fn encode<S: Simd, const USED: usize>(&self, simd: S, tables: &mut Tables) {
        let Tables { picture, code, posteriors, mapped, .. } = tables;
        let mut tile = [Lanes::ZERO; ROWS];
        for (patch, mapped) in mapped.chunks_exact_mut(self.groups).enumerate() {
            let picture = &picture[self.origins[patch]..];
            for (panel, tile) in self.project.of(patch).zip(code.iter_mut()) {
                product_in::<S, USED>(
                    simd,
                    panel,
                    self.offsets.iter().map(|&offset| &picture[offset]),
                    tile,
                );
            }
            let code = code.as_flattened();
            if self.components == 1 {
                for (panel, tile) in self.maps.of(patch).zip(mapped) {
                    product_in::<S, USED>(simd, panel, code.iter(), tile);
                }
                continue;
            }
            posteriors.fill(Lanes::ZERO);
            self.gates.add_scores::<S, USED>(simd, patch, code, posteriors);
            softmax::<S, USED>(simd, posteriors);
            mapped.as_flattened_mut().iter_mut().for_each(|row| row[..USED].fill(0.0));
            for (map, posterior) in (patch * self.components..).zip(posteriors.iter()) {
                for (panel, sums) in self.maps.of(map).zip(mapped.iter_mut()) {
                    product_in::<S, USED>(simd, panel, code.iter(), &mut tile);
                    for (sum, row) in sums.iter_mut().zip(&tile) {
                        sum.add_product::<S, USED>(simd, row, posterior);
                    }
                }
            }
        }
    }

    /// With `units`, the bands and the codes are in integers.
    #[inline(always)]
    fn blend<S: Pairwise, T: Level, const USED: usize>(
        &self,
        simd: S,
        (bands, units): (&Bands, Option<&Lanes>),
        tables: &mut Tables,
        square: &mut Square<T>,
        output: &mut [T],
    ) {
        let (codes, levels) = (tables.mapped.as_flattened(), as_rows::<T>(&mut tables.levels));
        let mut tile = [Lanes::ZERO; ROWS];
        for (first, band) in (0..).step_by(BAND).zip(bands) {
            for (cell, rows) in band {
                for (panel, quad) in cell.panels().zip(&cell.quads) {
                    let rows = rows.iter().map(|&row| &codes[row]);
                    match units {
                        Some(units) => {
                            narrow::product::<S, USED>(simd, panel, (rows, units), &mut tile)
                        }
                        None => product_in::<S, USED>(simd, panel, rows, &mut tile),
                    }
                    for (levels, values) in
                        levels[quad * ROWS - first..][..ROWS].iter_mut().zip(&tile)
                    {
                        let mut own = [T::zeroed(); USED];
                        for (level, value) in own.iter_mut().zip(values.iter()) {
                            *level = T::nearest(value * T::WHITE);
                        }
                        levels[..USED].copy_from_slice(&own);
                    }
                }
            }
            square.scatter(
                &levels[..BAND.min(self.output_len - first)],
                first,
                self.output_len,
                output,
            );
        }
    }
}
