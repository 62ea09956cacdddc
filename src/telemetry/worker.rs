//! Gives a source its own thread, so that a call which never returns stops nothing else.

use std::{sync::mpsc, time::Duration};

use tokio::{
    sync::oneshot,
    time::{Instant, timeout_at},
};

use super::Partial;

/// One question to a worker, and where its answer goes.
pub(crate) struct Question<Q, A> {
    pub question: Q,
    answer: oneshot::Sender<Partial<A>>,
}

impl<Q, A> Question<Q, A> {
    pub fn answer(self, read: impl FnOnce(Q) -> Partial<A>) {
        // Nobody listens any more if it took too long.
        drop(self.answer.send(read(self.question)));
    }
}

pub(crate) type Questions<Q, A> = mpsc::Receiver<Question<Q, A>>;

pub(crate) struct Worker<Q, A> {
    requests: mpsc::Sender<Question<Q, A>>,
    /// The deadline and the answer of a question that timed out, or whose asker went away.
    pending: Option<(Instant, oneshot::Receiver<Partial<A>>)>,
}

impl<Q: Send + 'static, A: Default + Send + 'static> Worker<Q, A> {
    pub fn spawn(serve: impl FnOnce(Questions<Q, A>) + Send + 'static) -> Self {
        let (requests, received) = mpsc::channel();
        std::thread::spawn(move || serve(received));
        Self {
            requests,
            pending: None,
        }
    }

    /// While an earlier question is overdue, this fails at once rather than queue another.
    pub async fn ask(&mut self, question: Q, patience: Duration) -> Partial<A> {
        let stuck = || {
            Err(format!(
                "a call has not returned in {}",
                humantime::format_duration(patience)
            ))
            .into()
        };
        if let Some((deadline, answered)) = &mut self.pending
            && timeout_at(*deadline, answered).await.is_err()
        {
            return stuck();
        }
        let (answer, answered) = oneshot::channel();
        drop(self.requests.send(Question { question, answer }));
        let (deadline, answered) = self.pending.insert((Instant::now() + patience, answered));
        let Ok(answer) = timeout_at(*deadline, answered).await else {
            return stuck();
        };
        self.pending = None;
        answer.unwrap_or_else(|_| Err("its thread has died; restart migtune".to_string()).into())
    }
}
