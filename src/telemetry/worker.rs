//! Gives a source its own thread, so that a call which never returns stops nothing else. It must not know what is asked.

use std::{sync::mpsc, time::Duration};

use tokio::{
    sync::oneshot,
    time::{Instant, timeout_at},
};

use super::PartialRead;

/// One question to a worker, and where its answer goes.
pub(crate) struct WorkerQuestion<Q, A> {
    question: Q,
    answer: oneshot::Sender<PartialRead<A>>,
}

impl<Q, A> WorkerQuestion<Q, A> {
    pub fn answer(self, read: impl FnOnce(Q) -> PartialRead<A>) {
        // Nobody listens any more if the read took too long.
        drop(self.answer.send(read(self.question)));
    }
}

/// The questions that a worker's thread is to answer.
pub(crate) type WorkerQuestions<Q, A> = mpsc::Receiver<WorkerQuestion<Q, A>>;

/// An answer that has not come yet.
struct PendingAnswer<A> {
    deadline: Instant,
    answer: oneshot::Receiver<PartialRead<A>>,
}

/// A handle on a source's thread, which takes questions of type `Q` and gives answers of type `A`.
pub(crate) struct Worker<Q, A> {
    questions: mpsc::Sender<WorkerQuestion<Q, A>>,
    /// Stays set between two calls of `ask` if the question timed out, or its asker went away.
    pending: Option<PendingAnswer<A>>,
}

impl<Q: Send + 'static, A: Default + Send + 'static> Worker<Q, A> {
    pub fn spawn(serve: impl FnOnce(WorkerQuestions<Q, A>) + Send + 'static) -> Self {
        let (questions, received) = mpsc::channel();
        std::thread::spawn(move || serve(received));
        Self {
            questions,
            pending: None,
        }
    }

    /// Waits up to `patience` for the answer. While an earlier question is overdue, this fails at once rather than
    /// queue another.
    pub async fn ask(&mut self, question: Q, patience: Duration) -> PartialRead<A> {
        let stuck = || {
            let patience = humantime::format_duration(patience);
            PartialRead::failed(format!("a call has not returned in {patience}"))
        };
        if let Some(earlier) = &mut self.pending
            && timeout_at(earlier.deadline, &mut earlier.answer)
                .await
                .is_err()
        {
            return stuck();
        }
        let (sender, receiver) = oneshot::channel();
        // If the thread has died, the sender is dropped here, and the receiver says so.
        drop(self.questions.send(WorkerQuestion {
            question,
            answer: sender,
        }));
        let pending = self.pending.insert(PendingAnswer {
            deadline: Instant::now() + patience,
            answer: receiver,
        });
        let Ok(answer) = timeout_at(pending.deadline, &mut pending.answer).await else {
            return stuck();
        };
        self.pending = None;
        answer
            .unwrap_or_else(|_| PartialRead::failed("its thread has died; restart migtune".into()))
    }
}
