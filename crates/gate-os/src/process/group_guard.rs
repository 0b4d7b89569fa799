//! A watchdog shell that joins a child's process group, and kills the child's process tree if this
//! process dies.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// Reads the child's PID and waits for EOF on stdin, which also occurs if this process dies. Then kills
/// all descendants of the child and of the group's members, because `timeout`, cargo-nextest and the
/// agent clients create their own process groups.
///
/// The `trap` lets the watchdog survive a script that runs `kill 0`. If `/proc` belongs to another PID
/// namespace, the PIDs from `ps` are invalid here, so only the group is killed.
const WATCHDOG_SCRIPT: &str = r#"trap '' HUP INT TERM TSTP TTIN TTOU
read -r child; read -r _
[ ! -L /proc/self ] || [ /proc/self -ef /proc/$$ ] || kill -9 0
PATH=/bin:/usr/bin:$PATH
kill -9 $(ps -A -o pid= -o ppid= -o pgid= | awk -v watchdog=$$ -v child="$child" '
    { parent[$1] = $2; group[$1] = $3 }
    END {
        for (pid in parent) if (pid != watchdog)
            for (ancestor = pid; ancestor > 1 && ancestor in parent; ancestor = parent[ancestor])
                if (ancestor == child || group[ancestor] == group[watchdog]) { print pid; break }
    }') 0"#;

/// Kills the process group `group_id` on drop.
pub struct ProcessGroupGuard {
    watchdog: Child,
    pub group_id: Pid,
}

impl ProcessGroupGuard {
    /// Spawns the watchdog in `group_id`, or as the leader of a new group if `group_id` is `None`.
    pub fn new(group_id: Option<Pid>) -> io::Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", WATCHDOG_SCRIPT]).process_group(Pid::as_raw(group_id));
        let watchdog = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { group_id: group_id.unwrap_or(Pid::from_child(&watchdog)), watchdog })
    }

    /// Sends `child_pid` to the watchdog, so that it can find a child that leaves the process group.
    pub fn register_child(self, child_pid: Pid) -> Self {
        let _ = self
            .watchdog
            .stdin
            .as_ref()
            .map(|mut stdin| stdin.write_all(format!("{child_pid}\n").as_bytes()));
        self
    }

    /// Kills the child and its descendants. The child must still be running, because its descendants are
    /// reparented when it exits.
    pub fn kill_process_tree(mut self) {
        let _ = kill_process(Pid::from_child(&self.watchdog), Signal::CONT);
        let _ = self.watchdog.wait();
    }
}

impl Drop for ProcessGroupGuard {
    fn drop(&mut self) {
        let _ = kill_process_group(self.group_id, Signal::KILL);
        let _ = self.watchdog.wait();
    }
}
