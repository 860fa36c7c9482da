//! Keeps Ctrl-Z from stopping this process while it holds one of SQLite's write locks.
//!
//! A stop signal is put off until the open transactions have ended, and no new one begins
//! meanwhile. Then the process stops as it would have. A second signal stops it at once.
//! [`super::stopped`] deals with that, and with SIGSTOP.

#![allow(
    unsafe_code,
    reason = "no safe API gives a signal its default action back"
)]

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use libc::{SIG_DFL, SIG_IGN, c_int, sighandler_t};

const STOP_SIGNALS: [c_int; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// The signal that is waiting, above the number of [`SuspendGuard`]s. One word, so that a signal
/// handler can change both.
static STATE: AtomicU32 = AtomicU32::new(0);
const SIGNAL_SHIFT: u32 = 24;
const WRITERS: u32 = (1 << SIGNAL_SHIFT) - 1;

/// Installs the handlers, for a process that shares SQLite files with others.
pub fn suspend_between_transactions() {
    for signal in STOP_SIGNALS {
        if set_action(signal, handler()) == SIG_IGN {
            set_action(signal, SIG_IGN);
        }
    }
}

/// Puts off a stop signal for as long as it lives.
pub(crate) struct SuspendGuard(());

impl SuspendGuard {
    /// `None` while the process is about to stop.
    pub(crate) fn acquire() -> Option<Self> {
        STATE
            .fetch_update(SeqCst, SeqCst, |state| {
                (state < WRITERS).then_some(state + 1)
            })
            .ok()
            .map(|_| Self(()))
    }
}

impl Drop for SuspendGuard {
    fn drop(&mut self) {
        let before = STATE.fetch_sub(1, SeqCst);
        let signal = before >> SIGNAL_SHIFT;
        if signal != 0 && before & WRITERS == 1 {
            stop(signal.cast_signed());
        }
    }
}

extern "C" fn on_stop_signal(signal: c_int) {
    let note =
        |state| (state <= WRITERS).then_some(state | (signal.cast_unsigned() << SIGNAL_SHIFT));
    let must_stop = match STATE.fetch_update(SeqCst, SeqCst, note) {
        Ok(writers) => writers == 0,
        // It is the second. With no writer left, another thread is stopping the process already.
        Err(state) => state & WRITERS > 0,
    };
    if must_stop {
        stop(signal);
    }
}

fn handler() -> sighandler_t {
    on_stop_signal as extern "C" fn(c_int) as sighandler_t
}

/// Takes the signal's default action, and returns when the process continues. It is safe in a
/// signal handler.
fn stop(signal: c_int) {
    set_action(signal, SIG_DFL);
    // SAFETY: it takes no pointer, and the default action runs no code of ours.
    unsafe { libc::raise(signal) };
    STATE.fetch_and(WRITERS, SeqCst);
    set_action(signal, handler());
}

/// Returns the action that the signal had.
fn set_action(signal: c_int, action: sighandler_t) -> sighandler_t {
    // SAFETY: all zeroes is a valid `sigaction`, and both outlive the call. The only handler that
    // is passed in uses nothing but an atomic, `sigaction` and `raise`, which are all
    // async-signal-safe.
    unsafe {
        let mut new: libc::sigaction = std::mem::zeroed();
        let mut old: libc::sigaction = std::mem::zeroed();
        new.sa_sigaction = action;
        // Without SA_NODEFER, the handler could not raise its own signal.
        new.sa_flags = libc::SA_RESTART | libc::SA_NODEFER;
        libc::sigaction(signal, &raw const new, &raw mut old);
        old.sa_sigaction
    }
}
