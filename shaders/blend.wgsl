// Reconstruction and Gaussian blending, fused: each output level gathers from the codes of the
// patches over it, with the blend weights and the mean folded into its panel.
//
// A thread owns four neighbouring levels of 16 pictures: 64 multiply-adds for five loads. A
// workgroup owns 32 such runs of 64 pictures. Runs are sorted into cells that the same patches
// cover, so across a subgroup the codes are broadcasts and the weights are coalesced. Each level
// is written once, already packed. There is no barrier.

struct Run {
    // Its place in the picture, in fours of levels.
    place: u32,
    // Column i of its panel is weights[panel + i * pitch]. Column 0 is the mean.
    panel: u32,
    pitch: u32,
    // covers[cover] counts its sites. The first code row of each follows.
    cover: u32,
}

@group(0) @binding(2) var<storage, read> codes: array<vec4f>;
@group(0) @binding(3) var<storage, read> runs: array<Run>;
@group(0) @binding(4) var<storage, read> covers: array<u32>;
@group(0) @binding(5) var<storage, read> weights: array<vec4f>;

// Here a tile's rows are pictures.
fn write_tile(quad: u32, place: u32, tile: Tile) {
    let at = 4u * quad * RUNS + place;
    write_levels(at, tile.r0);
    write_levels(at + RUNS, tile.r1);
    write_levels(at + 2u * RUNS, tile.r2);
    write_levels(at + 3u * RUNS, tile.r3);
}

@compute @workgroup_size(32, 4)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let quad = 4u * id.y;
    if id.x >= RUNS || 4u * quad >= batch.count {
        return;
    }
    let run = runs[id.x];
    let mean = weights[run.panel];
    var a = Tile(mean, mean, mean, mean);
    var b = a;
    var c = a;
    var d = a;
    var column = run.panel;
    let sites = covers[run.cover];
    for (var site = 1u; site <= sites; site++) {
        var at = covers[run.cover + site] * batch.quads + quad;
        for (var i = 0u; i < DIM; i++) {
            column += run.pitch;
            let weight = weights[column];
            add_outer(&a, codes[at], weight);
            add_outer(&b, codes[at + 1u], weight);
            add_outer(&c, codes[at + 2u], weight);
            add_outer(&d, codes[at + 3u], weight);
            at += batch.quads;
        }
    }
    write_tile(quad, run.place, a);
    write_tile(quad + 1u, run.place, b);
    write_tile(quad + 2u, run.place, c);
    write_tile(quad + 3u, run.place, d);
}
