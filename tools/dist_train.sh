#!/usr/bin/env bash
# tools/train.py in several processes: one for each GPU, or on the CPU where there is none.
# On several machines, run it on each with NNODES, NODE_RANK, MASTER_ADDR and PORT set.
if (($# < 2)); then
    echo "usage: $0 CONFIG PROCESSES [arguments of tools/train.py]" >&2
    exit 2
fi

exec "${PYTHON:-python}" -m torch.distributed.run \
    --nnodes "${NNODES:-1}" --node-rank "${NODE_RANK:-0}" --nproc-per-node "$2" \
    --master-addr "${MASTER_ADDR:-127.0.0.1}" --master-port "${PORT:-29500}" \
    -- "$(dirname "$0")/train.py" "$1" --launcher pytorch "${@:3}"
