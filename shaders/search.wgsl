// A search among examples: at each site, rows = sum over examples of softmax(score) * value, where
// score = 2 * sharpness * (key * window - |key|^2 / 2). No score reaches memory.
//
// A workgroup owns one site of QUADS quads. In each round a thread scores four examples for its
// quad, and then adds all of the round's examples to its four rows. The softmax is taken online.
//
// The first barrier publishes each thread's best score, and the second its weights. A round's best
// scores are all read before its second barrier, and its weights before the next round's first.

// Both are [row][examples / 4].
@group(0) @binding(3) var<storage, read> keys: array<vec4f>;
@group(0) @binding(4) var<storage, read> values: array<vec4f>;
// [site][examples / 4]
@group(0) @binding(5) var<storage, read> biases: array<vec4f>;

var<workgroup> bests: array<vec4f, GROUPS * QUADS>;
var<workgroup> weights: array<vec4f, 4u * GROUPS * QUADS>;

fn weight(score: vec4f, best: vec4f) -> vec4f {
    return exp(max(bitcast<f32>(step.mode) * max(score - best, vec4f(-1e20)), vec4f(-80.0)));
}

@compute @workgroup_size(QUADS, GROUPS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let site = id.z * LAYER + id.y;
    if site >= step.sites {
        return;
    }
    let quad = id.x * QUADS + local.x;
    let key_list = step.inputs + step.outputs + 2u * step.sites;
    let value_list = key_list + step.inputs + step.sites;
    let rows = COLUMNS * vec4u(
        row(value_list, step.outputs, site, 4u * local.y),
        row(value_list, step.outputs, site, 4u * local.y + 1u),
        row(value_list, step.outputs, site, 4u * local.y + 2u),
        row(value_list, step.outputs, site, 4u * local.y + 3u),
    );

    let query_origin = step.places[step.inputs + site];
    let key_origin = step.places[key_list + step.inputs + site];

    var sum = Tile();
    var total = vec4f();
    var best = vec4f(-1e30);
    for (var first = 0u; first < COLUMNS; first += GROUPS) {
        // Threads past the last examples repeat them, and their weights are never read.
        let column = min(first + local.y, COLUMNS - 1u);
        var scores = biased(biases[site * COLUMNS + column]);
        for (var i = 0u; i < step.inputs; i++) {
            let key = keys[(key_origin + step.places[key_list + i]) * COLUMNS + column];
            add_outer(&scores, key, table[(query_origin + step.places[i]) * batch.quads + quad]);
        }
        bests[local.y * QUADS + local.x] = max(max(scores.r0, scores.r1), max(scores.r2, scores.r3));
        workgroupBarrier();

        var better = best;
        for (var other = 0u; other < GROUPS; other++) {
            better = max(better, bests[other * QUADS + local.x]);
        }
        let own = 4u * local.y * QUADS + local.x;
        weights[own] = weight(scores.r0, better);
        weights[own + QUADS] = weight(scores.r1, better);
        weights[own + 2u * QUADS] = weight(scores.r2, better);
        weights[own + 3u * QUADS] = weight(scores.r3, better);
        workgroupBarrier();

        let old = weight(best, better);
        best = better;
        total *= old;
        sum = Tile(sum.r0 * old, sum.r1 * old, sum.r2 * old, sum.r3 * old);
        for (var other = 0u; other < min(GROUPS, COLUMNS - first); other++) {
            let at = 4u * other * QUADS + local.x;
            let four = mat4x4f(weights[at], weights[at + QUADS], weights[at + 2u * QUADS], weights[at + 3u * QUADS]);
            total += four[0] + four[1] + four[2] + four[3];
            sum.r0 += four * values[rows.x + first + other];
            sum.r1 += four * values[rows.y + first + other];
            sum.r2 += four * values[rows.z + first + other];
            sum.r3 += four * values[rows.w + first + other];
        }
    }
    write_tile(site, local.y, quad, Tile(sum.r0 / total, sum.r1 / total, sum.r2 / total, sum.r3 / total), false);
}
