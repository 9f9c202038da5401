"""Turns a folder of WebDataset shards into another, on a Ray cluster.

    webdataset_on_ray.py SHARDS OUTPUT [--model MODEL] [--workers N] [--cpus N] [--gpu]

Both folders must be on storage that every node sees. Ray finds its cluster through RAY_ADDRESS, or
else starts one here. After a stop, the same command does the shards that are left.
"""

import argparse
import json
import sys
from pathlib import Path

import ray.data

import couplet
from couplet.ray import ApplyToShards


def main() -> None:
    """Runs the job. Its exit status is 1 if any sample failed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shards", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--model", default="photo")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--cpus", type=int, default=1, help="for each worker")
    parser.add_argument("--gpu", action="store_true", help="give each worker one")
    args = parser.parse_args()
    shards = [{"path": str(path)} for path in sorted(args.shards.resolve().glob("*.tar"))]
    if not shards:
        parser.error(f"{args.shards} holds no .tar files")

    results = ray.data.from_items(shards, override_num_blocks=len(shards)).map_batches(
        ApplyToShards,
        fn_constructor_args=(args.output.resolve(), couplet.load(args.model, "cpu")),
        compute=ray.data.ActorPoolStrategy(size=args.workers),
        batch_size=1,
        num_cpus=args.cpus,
        num_gpus=int(args.gpu),
    )
    done = failed = 0
    for row in results.iter_rows():
        done, failed = done + row["done"], failed + row["failed"]
        for failure in json.loads(row["summary"])["failures"]:
            print(json.dumps(failure), file=sys.stderr)
    print(f"{len(shards)} shards: {done} pictures done, {failed} failed")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
