//! A git command that runs in the background until its result is needed.

use std::cell::{Cell, OnceCell};

use anyhow::{Context, Result};
use gate_core::facts::{FactResult, to_fact};
use gate_os::process::OutputCapture;

type WaitCallback<T> = Box<dyn FnOnce() -> Result<T>>;

pub struct GitQuery<T> {
    wait_callback: Cell<Option<WaitCallback<T>>>,
    result: OnceCell<FactResult<T>>,
}

/// Creates a query that has no process. Its result is an error.
impl<T> Default for GitQuery<T> {
    fn default() -> Self {
        Self { wait_callback: Cell::new(None), result: OnceCell::new() }
    }
}

impl<T> GitQuery<T> {
    /// Creates a query whose result is `parse_stdout` applied to the stdout of `process`.
    pub(crate) fn new(
        process: Result<OutputCapture>,
        parse_stdout: impl FnOnce(Vec<u8>) -> T + 'static,
    ) -> Self {
        let callback = || crate::wait_for_stdout(process?).map(parse_stdout);
        Self { wait_callback: Cell::new(Some(Box::new(callback))), ..Self::default() }
    }

    pub(crate) fn from_value(value: T) -> Self {
        Self { result: Ok(value).into(), ..Self::default() }
    }

    fn wait_for_result(&self) -> FactResult<T> {
        to_fact(
            self.wait_callback
                .take()
                .context("the git query was not started")
                .and_then(|callback| callback()),
        )
    }

    pub fn into_result(mut self) -> FactResult<T> {
        self.result.take().unwrap_or_else(|| self.wait_for_result())
    }

    pub fn get_result(&self) -> FactResult<&T> {
        self.result.get_or_init(|| self.wait_for_result()).as_ref().map_err(Clone::clone)
    }
}
