//! Links the executables statically where the linker supports it.
//!
//! The dynamic loader would be a third of a tool call's cost. `-C target-feature=+crt-static`
//! avoids it too, but only from a config file, which `cargo install` does not read.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// rustc links these shared libraries. A linker script of the same name substitutes the archives.
const LINKER_SCRIPTS: [(&str, &str); 3] = [
    ("libc.so", "GROUP(-l:libc.a -l:libgcc_eh.a -l:libgcc.a)"),
    ("libgcc_s.so", "GROUP(-l:libgcc_eh.a -l:libgcc.a)"),
    ("libm.so", "GROUP(-l:libm.a)"),
];
/// std references these symbols weakly, so the linker omits them unless they are named with `-u`.
const WEAK_SYMBOLS: [&str; 2] = ["posix_spawn_file_actions_addchdir_np", "statx"];

fn read_variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed=GATEHOUSE_DYNAMIC");
    let target = read_variable("TARGET");
    if !target.ends_with("-linux-gnu")
        || target != read_variable("HOST")
        || !read_variable("GATEHOUSE_DYNAMIC").is_empty()
        || read_variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static")
    {
        return Ok(());
    }
    let output_directory = PathBuf::from(read_variable("OUT_DIR"));
    for (name, script) in LINKER_SCRIPTS {
        fs::write(output_directory.join(name), script)?;
    }
    let mut arguments = vec![format!("-L{}", output_directory.display()), "-static".into(), "-no-pie".into()];
    arguments.extend(WEAK_SYMBOLS.map(|symbol| format!("-Wl,-u,{symbol}")));
    if can_link_and_run(&arguments, &output_directory)? {
        arguments.iter().for_each(|argument| println!("cargo::rustc-link-arg-bins={argument}"));
    }
    Ok(())
}

/// Whether an empty program runs after linking with `arguments` and the user's own flags.
fn can_link_and_run(arguments: &[String], directory: &Path) -> io::Result<bool> {
    fs::write(directory.join("probe.rs"), "fn main() {}")?;
    let output = Command::new(read_variable("RUSTC"))
        .arg(directory.join("probe.rs"))
        .args(["--out-dir".as_ref(), directory])
        .args(read_variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'))
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(arguments.iter().map(|argument| format!("-Clink-arg={argument}")))
        .output()?;
    Ok(output.status.success()
        && Command::new(directory.join("probe")).status().is_ok_and(|status| status.success()))
}
