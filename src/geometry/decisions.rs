//! The Actions on each site that a plan considers. They come from `decide`, as the policy's do.

use std::{cell::RefCell, rc::Rc};

use crate::{
    decision::{self, Action, DecisionContext, SizedWorkload},
    model::Site,
};

pub(crate) struct Decisions<'a> {
    /// Ordered by workload and GPU model. Each list of Actions has the same order.
    pub sized_workloads: Vec<&'a SizedWorkload>,
    /// It has the site before the plan.
    pub context: DecisionContext<'a>,
    /// A plan asks about most sites more than once.
    known: RefCell<Vec<(Site, Rc<[Action]>)>>,
}

impl<'a> Decisions<'a> {
    /// `today` has each case with its Action on the scene's site.
    pub fn new(
        today: impl Iterator<Item = (&'a SizedWorkload, Action)>,
        context: DecisionContext<'a>,
    ) -> Self {
        let (sized_workloads, actions): (Vec<_>, Vec<_>) = today.unzip();
        Self {
            sized_workloads,
            context,
            known: RefCell::new(vec![(context.site.clone(), actions.into())]),
        }
    }

    pub fn on(&self, site: &Site) -> Rc<[Action]> {
        let mut known = self.known.borrow_mut();
        if let Some((_, actions)) = known.iter().find(|(other, _)| other.offers_the_same(site)) {
            return actions.clone();
        }
        let actions: Rc<[Action]> = decision::decide(
            &self.sized_workloads,
            DecisionContext {
                site,
                ..self.context
            },
        )
        .into();
        known.push((site.clone(), actions.clone()));
        actions
    }

    /// Where a workload on a GPU model is among the cases.
    pub fn place_of(&self, workload: &str, gpu: &str) -> Option<usize> {
        self.sized_workloads
            .binary_search_by_key(&(workload, gpu), |sized| {
                (&sized.advice.workload, &sized.advice.gpu)
            })
            .ok()
    }
}
