// Reconstruction and Gaussian blending, fused: each output level gathers from the codes of the
// patches over it, with the blend weights and the mean folded into its panel.
//
// A run is four neighbouring levels. A thread owns one or two runs (LEVELS is 4 or 8) of 16
// pictures: 64 multiply-adds for five loads, or 128 for six. A workgroup has 32 by 4 threads. Runs
// are sorted into cells that the same patches cover, so across a subgroup the codes are broadcasts
// and the weights are coalesced. Each level is written by one thread, already packed. There is no
// barrier.

// What a thread owns. Its two runs are of one cell, and may be the same.
struct Runs {
    // Their places among the picture's RUNS.
    places: vec2u,
    // Column i of a panel is weights[panel + i * pitch]. Column 0 is the mean.
    panels: vec2u,
    pitch: u32,
    // covers[cover] counts the cell's sites. The first code row of each follows.
    cover: u32,
}

@group(0) @binding(2) var<storage, read> codes: array<vec4f>;
@group(0) @binding(3) var<storage, read> owned: array<Runs>;
@group(0) @binding(4) var<storage, read> covers: array<u32>;
@group(0) @binding(5) var<storage, read> weights: array<vec4f>;

// One run of four quads of pictures. Here a tile's rows are pictures.
struct Sums { a: Tile, b: Tile, c: Tile, d: Tile }

fn means(panel: u32) -> Sums {
    let mean = weights[panel];
    let tile = Tile(mean, mean, mean, mean);
    return Sums(tile, tile, tile, tile);
}

fn plus(sums: Tile, pictures: vec4f, weight: vec4f) -> Tile {
    var tile = sums;
    add_outer(&tile, pictures, weight);
    return tile;
}

fn add_codes(sums: Sums, quads: Tile, weight: vec4f) -> Sums {
    return Sums(plus(sums.a, quads.r0, weight), plus(sums.b, quads.r1, weight), plus(sums.c, quads.r2, weight), plus(sums.d, quads.r3, weight));
}

fn write_tile(quad: u32, place: u32, tile: Tile) {
    let at = 4u * quad * RUNS + place;
    write_levels(at, tile.r0);
    write_levels(at + RUNS, tile.r1);
    write_levels(at + 2u * RUNS, tile.r2);
    write_levels(at + 3u * RUNS, tile.r3);
}

fn write_sums(quad: u32, place: u32, sums: Sums) {
    write_tile(quad, place, sums.a);
    write_tile(quad + 1u, place, sums.b);
    write_tile(quad + 2u, place, sums.c);
    write_tile(quad + 3u, place, sums.d);
}

@compute @workgroup_size(32, 4)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let quad = 4u * id.y;
    if id.x >= THREADS || 4u * quad >= batch.count {
        return;
    }
    let runs = owned[id.x];
    var first = means(runs.panels.x);
    var second = means(runs.panels.y);
    var columns = runs.panels;
    let sites = covers[runs.cover];
    for (var site = 1u; site <= sites; site++) {
        var at = covers[runs.cover + site] * batch.quads + quad;
        for (var i = 0u; i < DIM; i++) {
            columns += runs.pitch;
            let quads = Tile(codes[at], codes[at + 1u], codes[at + 2u], codes[at + 3u]);
            first = add_codes(first, quads, weights[columns.x]);
            if LEVELS == 8u {
                second = add_codes(second, quads, weights[columns.y]);
            }
            at += batch.quads;
        }
    }
    write_sums(quad, runs.places.x, first);
    if LEVELS == 8u {
        write_sums(quad, runs.places.y, second);
    }
}
