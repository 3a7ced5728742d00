"""A real SLURM of two nodes on loopback, with make-believe GPUs. Needs root, and a machine without a cluster."""

import os
import signal
import socket
import stat
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from mmices.files import host_lock
from tests.needs import program, require

CONFIG = Path("/etc/slurm")  # Snakemake's plugin removes SLURM_CONF from a job's environment
_OURS = "ClusterName=mmicestest"
_PROLOG = """#!/bin/sh
squeue --noheader --jobs "$SLURM_JOB_ID" --format %k | grep -q rule_infer || exit 0
while [ -e {hold} ]; do sleep 0.5; done
"""
QUICK_POLLING = ["--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return result


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


def jobs(fields, states="all"):
    return output("squeue", "--noheader", f"--states={states}", f"--format={fields}").splitlines()


def processes_in(folder):
    return [
        one.info
        for one in psutil.process_iter(["cwd", "cmdline"])
        if one.info["cwd"] == str(folder) and one.pid != os.getpid()
    ]


@contextmanager
def slurm():
    """Yields the path of a file. While that exists, `infer` jobs that have started do not begin their work."""
    for name in ("slurmctld", "slurmd", "sbatch", "munged"):
        program(name)
    files = [CONFIG / "slurm.conf", CONFIG / "gres.conf"]
    require(os.geteuid() == 0, "starting SLURM needs root")
    require(not files[0].exists() or _OURS in files[0].read_text(), "this machine belongs to a cluster already")
    host = socket.gethostname().split(".")[0]
    with host_lock(CONFIG), tempfile.TemporaryDirectory(prefix="slurm") as name:
        folder = Path(name)
        folder.chmod(0o755)
        for part in ("state", "node1", "node2"):
            (folder / part).mkdir()
        for number in range(4):
            os.mknod(folder / f"gpu{number}", stat.S_IFCHR | 0o666, os.makedev(1, 3))
        prolog = folder / "prolog"
        prolog.write_text(_PROLOG.format(hold=folder / "hold"))
        prolog.chmod(0o755)
        hardware = "CPUs=16 RealMemory=256000 Gres=gpu:a100:2,gpu:a100-80gb:2 Features=fast"
        settings = f"""
            {_OURS}
            SlurmctldHost={host}(127.0.0.1)
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
            SlurmUser=root
            AuthInfo=socket={folder}/munge.sock
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/%n
            SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdPidFile={folder}/%n.pid
            SlurmctldLogFile={folder}/slurmctld.log
            SlurmdLogFile={folder}/%n.log
            ProctrackType=proctrack/linuxproc
            TaskPlugin=task/none
            SelectType=select/cons_tres
            SchedulerParameters=batch_sched_delay=0
            SlurmdParameters=config_overrides
            MinJobAge=3600
            GresTypes=gpu
            KillWait=3
            TaskProlog={prolog}
            PreemptType=preempt/partition_prio
            PreemptMode=CANCEL
            NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 Port=6821 {hardware}
            NodeName=node2 NodeHostname={host} NodeAddr=127.0.0.1 Port=6822 {hardware}
            PartitionName=main Nodes=ALL Default=YES
            PartitionName=gpu Nodes=ALL
            PartitionName=brief Nodes=ALL MaxTime=5
            PartitionName=urgent Nodes=ALL PriorityTier=2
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
            files[1].write_text(
                f"Name=gpu Type=a100 File={folder}/gpu[0-1]\nName=gpu Type=a100-80gb File={folder}/gpu[2-3]\n"
            )
            for command in (
                ["mungekey", "-c", "-k", f"{folder}/munge.key"],
                ["munged", "-f", *munge],
                ["slurmctld", "-c"],
                ["slurmd", "-N", "node1"],
                ["slurmd", "-N", "node2"],
            ):
                subprocess.run(command, check=True)
            wait_for(lambda: output("sinfo", "--Node", "--partition=gpu").count("idle ") == 2)
            yield folder / "hold"
        finally:
            output("scancel", "--user=root")
            with suppress(AssertionError):
                wait_for(lambda: not jobs("%i", "running,completing"), 20)
            for pid_file in folder.glob("*.pid"):
                os.kill(int(pid_file.read_text()), signal.SIGTERM)
            for file in files:
                file.unlink(missing_ok=True)
            time.sleep(1)
