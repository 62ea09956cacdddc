//! The Actions on each site that a plan considers. They come from `decide`, as the policy's do.

use std::{cell::RefCell, rc::Rc};

use crate::{
    decision::{self, Action, Case, Scene},
    model::Site,
};

pub(crate) struct Decisions<'a> {
    /// Ordered by workload and GPU model. Each list of Actions has the same order.
    pub cases: Vec<&'a Case>,
    /// It has the site before the plan.
    pub scene: Scene<'a>,
    /// A plan asks about most sites more than once.
    known: RefCell<Vec<(Site, Rc<[Action]>)>>,
}

impl<'a> Decisions<'a> {
    /// `today` has each case with its Action on the scene's site.
    pub fn new(today: impl Iterator<Item = (&'a Case, Action)>, scene: Scene<'a>) -> Self {
        let (cases, actions): (Vec<_>, Vec<_>) = today.unzip();
        Self {
            cases,
            scene,
            known: RefCell::new(vec![(scene.site.clone(), actions.into())]),
        }
    }

    pub fn on(&self, site: &Site) -> Rc<[Action]> {
        let mut known = self.known.borrow_mut();
        if let Some((_, actions)) = known.iter().find(|(other, _)| other.offers_the_same(site)) {
            return actions.clone();
        }
        let actions: Rc<[Action]> =
            decision::decide(&self.cases, Scene { site, ..self.scene }).into();
        known.push((site.clone(), actions.clone()));
        actions
    }

    /// Where a workload on a GPU model is among the cases.
    pub fn place_of(&self, workload: &str, gpu: &str) -> Option<usize> {
        self.cases
            .binary_search_by_key(&(workload, gpu), |case| {
                (&case.advice.workload, &case.advice.gpu)
            })
            .ok()
    }
}
