//! The Actions on each site that a plan considers. They come from `decide`, as the policy's do, and no rule of
//! `decide` is repeated here.

use std::{cell::RefCell, rc::Rc};

use crate::{
    decision::{self, Action, DecisionContext, SizedWorkload},
    model::Site,
};

/// Gives every workload's Action on any site, and remembers the sites that it has been asked about.
pub(crate) struct DecisionCache<'a> {
    /// Must be sorted by workload name and then by GPU model. Each list of Actions has the same order.
    pub sized_workloads: Vec<&'a SizedWorkload>,
    /// The context's site is the one before the plan.
    pub context: DecisionContext<'a>,
    /// A plan asks about most sites more than once.
    known: RefCell<Vec<(Site, Rc<[Action]>)>>,
}

impl<'a> DecisionCache<'a> {
    /// Makes a cache that already knows the Actions on the context's site. `today` has each workload with its Action
    /// there, and must be sorted by workload name and then by GPU model.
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

    /// Returns every workload's Action on a site, in the order of `sized_workloads`. They are decided only once for
    /// sites that offer the same.
    pub fn on(&self, site: &Site) -> Rc<[Action]> {
        let mut known = self.known.borrow_mut();
        if let Some((_, actions)) = known.iter().find(|(other, _)| other.offers_the_same(site)) {
            return actions.clone();
        }
        let context = DecisionContext {
            site,
            ..self.context
        };
        let actions: Rc<[Action]> = decision::decide(&self.sized_workloads, context).into();
        known.push((site.clone(), actions.clone()));
        actions
    }

    /// Returns the index of a workload on a GPU model, in `sized_workloads` and in each list of Actions, or None if it
    /// was not sized on that model. `sized_workloads` must be sorted by workload name and then by GPU model.
    pub(super) fn index_of(&self, workload: &str, gpu: &str) -> Option<usize> {
        self.sized_workloads
            .binary_search_by_key(&(workload, gpu), |sized| {
                (&sized.advice.workload, &sized.advice.gpu)
            })
            .ok()
    }
}
