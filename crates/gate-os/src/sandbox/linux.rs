//! Enforces a policy with Landlock, and its network restriction with seccomp.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::fs::{Mode, OFlags};
use rustix::thread::CapabilitySet;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::{PathAccess, SandboxPolicy, grants};

/// Linux 5.19. The first version forbids every rename between directories, on which compilers depend.
const REQUIRED_ABI: ABI = ABI::V2;
/// Adds truncation. Later versions restrict `ioctl` and named sockets, which tests use legitimately.
const FILE_ACCESS_ABI: ABI = ABI::V3;
/// Selects the x32 variant of a system call on x86-64, and is unused on other architectures.
const X32_SYSCALL_BIT: i64 = 0x4000_0000;

pub fn probe_sandbox() -> bool {
    create_required_ruleset().and_then(Ruleset::create).is_ok()
}

#[allow(unsafe_code)]
pub fn create_command(program: &str, policy: &SandboxPolicy) -> io::Result<Command> {
    let mut ruleset = Some(build_ruleset(policy).map_err(io::Error::other)?);
    let network_filter =
        (!policy.allows_network).then(build_network_filter).transpose().map_err(io::Error::other)?;
    let restrict_process = move || {
        drop_capabilities()?;
        let ruleset = ruleset.take().ok_or(io::ErrorKind::InvalidInput)?;
        ruleset.restrict_self().map_err(|_| io::Error::last_os_error())?;
        (network_filter.as_deref().map_or(Ok(()), seccompiler::apply_filter))
            .map_err(|_| io::Error::last_os_error())
    };
    let mut command = crate::process::create_reaped_command(program);
    // SAFETY: `restrict_process` makes system calls only, and does not allocate.
    unsafe { command.pre_exec(restrict_process) };
    Ok(command)
}

fn create_required_ruleset() -> Result<Ruleset, landlock::RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(REQUIRED_ABI))
}

fn build_ruleset(policy: &SandboxPolicy) -> anyhow::Result<RulesetCreated> {
    let mut ruleset = create_required_ruleset()?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(FILE_ACCESS_ABI))?
        .scope(Scope::Signal | Scope::AbstractUnixSocket)?
        .create()?
        // Tools list the ancestors of their working directory.
        .add_rule(PathBeneath::new(PathFd::new("/")?, AccessFs::ReadDir))?;
    for (path, access) in grants::compute_grants(policy) {
        let rights = match access {
            PathAccess::Hidden => continue,
            PathAccess::ReadOnly => AccessFs::from_read(FILE_ACCESS_ABI),
            PathAccess::Writable | PathAccess::Workspace => {
                AccessFs::from_all(FILE_ACCESS_ABI) & !(AccessFs::MakeBlock | AccessFs::MakeChar)
            }
        };
        // With `NOFOLLOW`, a grant on a symlink gives no access to its target.
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        if let Ok(descriptor) = rustix::fs::open(&path, flags, Mode::empty()) {
            ruleset = ruleset.add_rule(PathBeneath::new(descriptor, rights))?;
        }
    }
    Ok(ruleset)
}

/// Denies every socket that could leave the machine, and io_uring, which creates sockets without `socket`.
fn build_network_filter() -> anyhow::Result<BpfProgram> {
    let is_not_family = |family: i32| {
        SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family.unsigned_abs().into())
    };
    let is_remote = SeccompRule::new(vec![is_not_family(libc::AF_UNIX)?, is_not_family(libc::AF_NETLINK)?])?;
    let rules = [(libc::SYS_socket, vec![is_remote]), (libc::SYS_io_uring_setup, Vec::new())]
        .into_iter()
        .flat_map(|(number, rules)| [(number | X32_SYSCALL_BIT, rules.clone()), (number, rules)]);
    let denial = SeccompAction::Errno(libc::EACCES.unsigned_abs());
    let architecture = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(rules.collect(), SeccompAction::Allow, denial, architecture)?.try_into()?)
}

/// Either capability lets root read `/proc/PID/environ` of a process outside the sandbox. Landlock sets
/// `no_new_privs`, so `exec` does not restore them.
fn drop_capabilities() -> io::Result<()> {
    let dropped = CapabilitySet::SYS_ADMIN | CapabilitySet::PERFMON;
    let mut sets = rustix::thread::capabilities(None)?;
    if sets.permitted.intersects(dropped) {
        for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
            set.remove(dropped);
        }
        rustix::thread::set_capabilities(None, sets)?;
    }
    Ok(())
}
