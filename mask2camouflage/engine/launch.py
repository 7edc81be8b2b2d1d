"""Starting the processes of a run: by Detectron2's flags or by torchrun, on GPUs or CPUs."""

import argparse
import os
import signal
import socket
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

from ..compat import set_local_group
from ..errors import InputError, run_command

Main = Callable[[argparse.Namespace], Any]
SECONDS_TO_SAVE = 60  # For the other processes, once one has ended.


def launch(main: Main, args: argparse.Namespace, cuda: bool) -> Any:
    """Run `main(args)` in each process. Without `cuda`, --num-gpus counts CPU processes."""
    if "LOCAL_WORLD_SIZE" in os.environ:  # torchrun has started them already.
        keys = ("LOCAL_RANK", "LOCAL_WORLD_SIZE", "RANK", "WORLD_SIZE")
        local_rank, local_size, rank, size = (int(os.environ[key]) for key in keys)
        _run_and_exit(
            lambda: _join(main, args, cuda, "env://", (local_rank, local_size), (rank, size))
        )
    if args.num_gpus * args.num_machines <= 1:
        return main(args)
    if cuda and args.num_gpus > torch.cuda.device_count():
        raise InputError(
            f"--num-gpus is {args.num_gpus}, but there are {torch.cuda.device_count()}"
        )
    if args.dist_url == "auto":
        if args.num_machines > 1:
            raise InputError("several machines need --dist-url tcp://FIRST_MACHINE:PORT")
        with socket.create_server(("127.0.0.1", 0)) as free:
            args.dist_url = f"tcp://127.0.0.1:{free.getsockname()[1]}"
    context: Any = mp.spawn(_spawned, (main, args, cuda), args.num_gpus, join=False)
    for number in (signal.SIGINT, signal.SIGTERM):  # One process's signal stops them all, saved.
        signal.signal(number, lambda received, _: os.kill(context.pids()[0], received))
    try:
        while not context.join(grace_period=SECONDS_TO_SAVE):
            pass
    except mp.ProcessExitedException as error:  # The process has said why.
        raise SystemExit(abs(error.exit_code)) from error
    return None


def _spawned(local_rank: int, main: Main, args: argparse.Namespace, cuda: bool) -> None:
    torch.set_num_threads(max(1, torch.get_num_threads() // args.num_gpus))
    place = args.machine_rank * args.num_gpus + local_rank, args.num_machines * args.num_gpus
    _run_and_exit(
        lambda: _join(main, args, cuda, args.dist_url, (local_rank, args.num_gpus), place)
    )


def _run_and_exit(action: Callable[[], object]) -> NoReturn:
    """Skips Python's teardown, in which gloo's threads now and then abort the process."""
    status: object = 0
    try:
        run_command(action)
    except SystemExit as stop:
        status = stop.code
    if not isinstance(status, int):
        print(status, file=sys.stderr)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status if isinstance(status, int) else 1)


def _join(
    main: Main,
    args: argparse.Namespace,
    cuda: bool,
    url: str,
    local: tuple[int, int],
    world: tuple[int, int],
) -> Any:
    """`local` and `world` are each a rank and a count."""
    if cuda:
        torch.cuda.set_device(local[0])
    dist.init_process_group("nccl" if cuda else "gloo", url, rank=world[0], world_size=world[1])
    set_local_group(local[1])
    try:
        return main(args)
    finally:
        dist.destroy_process_group()
