//! Tests installation in real git repositories, with shell scripts as stubs for the hook executables.

mod failsafe;
mod git_hooks;
mod health;
mod plugin;
mod repository;
mod settings;
