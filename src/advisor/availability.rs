//! Whether the advised profile exists in the fleet today, and what to ask for until it does.

use crate::{
    model::fleet::Offer,
    tuning::{
        codes::{Code, Verdict},
        report::{Reason, Recommendation},
    },
};

pub(super) fn add(advice: &mut Recommendation, offer: &Offer) {
    let (Some(offered), Some(advised)) = (offer.get(&advice.gpu), &advice.profile) else { return };
    advice.available = Some(offered.contains_key(advised));
    if offered.contains_key(advised) || !matches!(advice.verdict, Verdict::Shrink | Verdict::Grow) {
        return;
    }
    let smallest = advice.candidates.iter().find(|own| own.qualifies && offered.contains_key(&own.profile));
    advice.meanwhile = smallest.map(|own| own.profile.clone());
    let meanwhile = match &advice.meanwhile {
        Some(profile) if *profile == advice.current_profile => format!("stay on {profile} until one does"),
        Some(profile) => format!("ask for {profile} until one does"),
        None => "none has another profile that would do".into(),
    };
    advice.reasons.push(Reason::new(Code::NotCutYet, format!("no GPU has a {advised} today; {meanwhile}")));
}
