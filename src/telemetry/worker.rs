//! Gives a source its own thread, so that a call which never returns stops nothing else.

use std::{sync::mpsc, time::Duration};

use tokio::sync::oneshot;

use super::Partial;

/// One question to a worker, and where its answer goes.
pub(crate) struct Request<Q, A> {
    pub question: Q,
    answer: oneshot::Sender<Partial<A>>,
}

impl<Q, A> Request<Q, A> {
    pub fn answer(self, read: impl FnOnce(Q) -> Partial<A>) {
        // Nobody listens any more if it took too long.
        drop(self.answer.send(read(self.question)));
    }
}

pub(crate) type Requests<Q, A> = mpsc::Receiver<Request<Q, A>>;

pub(crate) struct Worker<Q, A> {
    requests: mpsc::Sender<Request<Q, A>>,
    /// The answer to a question that timed out.
    overdue: Option<oneshot::Receiver<Partial<A>>>,
}

impl<Q: Send + 'static, A: Default + Send + 'static> Worker<Q, A> {
    pub fn spawn(serve: impl FnOnce(Requests<Q, A>) + Send + 'static) -> Self {
        let (requests, received) = mpsc::channel();
        std::thread::spawn(move || serve(received));
        Self { requests, overdue: None }
    }

    /// While an earlier question is still unanswered, this fails at once rather than queue another.
    pub async fn ask(&mut self, question: Q, patience: Duration) -> Partial<A> {
        let stuck = || Err(format!("a call has not returned in {}", humantime::format_duration(patience))).into();
        if self
            .overdue
            .as_mut()
            .is_some_and(|answer| matches!(answer.try_recv(), Err(oneshot::error::TryRecvError::Empty)))
        {
            return stuck();
        }
        let (answer, answered) = oneshot::channel();
        drop(self.requests.send(Request { question, answer }));
        let Ok(answer) = tokio::time::timeout(patience, self.overdue.insert(answered)).await else { return stuck() };
        self.overdue = None;
        answer.unwrap_or_else(|_| Err("its thread has died; restart migtune".to_string()).into())
    }
}
