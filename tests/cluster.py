"""A real single-node SLURM on loopback, with two make-believe GPUs. Needs root, and a machine without a cluster."""

import os
import signal
import socket
import stat
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from mmices.files import host_lock
from tests.needs import program, require

CONFIG = Path("/etc/slurm")  # Snakemake's plugin removes SLURM_CONF from a job's environment
_OURS = "ClusterName=mmicestest"


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return result


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


@contextmanager
def slurm():
    for name in ("slurmctld", "slurmd", "sbatch", "munged"):
        program(name)
    files = [CONFIG / "slurm.conf", CONFIG / "gres.conf"]
    require(os.geteuid() == 0, "starting SLURM needs root")
    require(not files[0].exists() or _OURS in files[0].read_text(), "this machine belongs to a cluster already")
    host = socket.gethostname().split(".")[0]
    with host_lock(CONFIG), tempfile.TemporaryDirectory(prefix="slurm") as name:
        folder = Path(name)
        folder.chmod(0o755)
        for part in ("state", "spool"):
            (folder / part).mkdir()
        for number in range(2):
            os.mknod(folder / f"gpu{number}", stat.S_IFCHR | 0o666, os.makedev(1, 3))
        settings = f"""
            {_OURS}
            SlurmctldHost={host}(127.0.0.1)
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
            SlurmUser=root
            AuthInfo=socket={folder}/munge.sock
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool
            SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdPidFile={folder}/slurmd.pid
            SlurmctldLogFile={folder}/slurmctld.log
            SlurmdLogFile={folder}/slurmd.log
            ProctrackType=proctrack/linuxproc
            TaskPlugin=task/none
            SelectType=select/cons_tres
            SchedulerParameters=batch_sched_delay=0
            SlurmdParameters=config_overrides
            MinJobAge=3600
            GresTypes=gpu
            NodeName={host} NodeAddr=127.0.0.1 CPUs=16 RealMemory=256000 Gres=gpu:a100:2
            PartitionName=main Nodes=ALL Default=YES
            PartitionName=gpu Nodes=ALL
        """
        munge = [
            f"--{option}={folder}/munge.{suffix}"
            for option, suffix in {
                "key-file": "key",
                "socket": "sock",
                "pid-file": "pid",
                "log-file": "log",
                "seed-file": "seed",
            }.items()
        ]
        try:
            files[0].write_text("\n".join(line.strip() for line in settings.splitlines()))
            files[1].write_text(f"Name=gpu Type=a100 File={folder}/gpu[0-1]\n")
            for command in (
                ["mungekey", "-c", "-k", f"{folder}/munge.key"],
                ["munged", "-f", *munge],
                ["slurmctld", "-c"],
                ["slurmd"],
            ):
                subprocess.run(command, check=True)
            wait_for(lambda: "idle" in output("sinfo"))
            yield
        finally:
            for pid_file in folder.glob("*.pid"):
                os.kill(int(pid_file.read_text()), signal.SIGTERM)
            for file in files:
                file.unlink(missing_ok=True)
            time.sleep(1)
