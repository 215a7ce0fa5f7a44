#!/bin/sh
# Runs a one-node Slurm cluster on loopback until it is sent SIGTERM. Needs slurm-wlm and munge.
# Usage: slurm.sh FOLDER PORT PORT. Clients use it through SLURM_CONF=FOLDER/slurm.conf.
set -eu
folder=$1
PATH=$PATH:/usr/sbin
mkdir -p "$folder/state" "$folder/spool"
cat >"$folder/slurm.conf" <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$2
SlurmdPort=$3
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$folder/munge.socket
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
GresTypes=gpu
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 Gres=gpu:1
PartitionName=cpu Nodes=node Default=YES
PartitionName=gpu Nodes=node
END
echo "Name=gpu File=/dev/null" >"$folder/gres.conf"
export SLURM_CONF="$folder/slurm.conf"
mungekey --create --keyfile "$folder/munge.key"
munged --foreground --force --key-file "$folder/munge.key" --socket "$folder/munge.socket" \
    --pid-file "$folder/munge.pid" --seed-file "$folder/munge.seed" &
daemons=$!
until [ -S "$folder/munge.socket" ]; do sleep 0.1; done
slurmctld -D &
daemons="$daemons $!"
slurmd -D -N node &
daemons="$daemons $!"
trap 'kill $daemons' TERM
wait
