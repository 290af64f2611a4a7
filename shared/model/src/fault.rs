use std::error::Error;
use std::fmt::Display;

/// A failure that is no record's fault. Nothing is acknowledged, so it costs nothing.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    /// Back off and try again.
    #[error("waiting for {what}: {cause}")]
    Transient { what: String, cause: String },
    /// Stop, and tell the operator what to do.
    #[error("{cause}. {remedy}")]
    Fatal { cause: String, remedy: String },
}

impl Fault {
    pub fn waiting_for(what: impl Display, cause: impl Display) -> Fault {
        Fault::Transient { what: what.to_string(), cause: cause.to_string() }
    }

    pub fn fatal(cause: impl Display, remedy: impl Display) -> Fault {
        Fault::Fatal { cause: cause.to_string(), remedy: remedy.to_string() }
    }

    pub fn is_transient(&self) -> bool {
        matches!(self, Fault::Transient { .. })
    }
}

pub trait OrWait<T> {
    /// Makes the error, with its causes, a reason to wait for `what`.
    fn or_wait_for(self, what: impl Display) -> Result<T, Fault>;
}

impl<T, E: Error> OrWait<T> for Result<T, E> {
    fn or_wait_for(self, what: impl Display) -> Result<T, Fault> {
        self.map_err(|error| {
            let mut cause = error.to_string();
            for source in std::iter::successors(error.source(), |&source| source.source()) {
                let source = source.to_string();
                if !cause.contains(&source) {
                    cause = format!("{cause}: {source}");
                }
            }
            Fault::waiting_for(what, cause)
        })
    }
}
