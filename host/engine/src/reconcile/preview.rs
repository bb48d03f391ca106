//! Runs the pipeline with a gate that declines everything.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, stream};

use super::member::Member;
use super::pass::Pass;
use super::{Conclusion, Subject, World};
use crate::model::wit::{Error, Outcome};
use crate::modules::Module;
use crate::sandbox::Inventory;

const WIDTH: usize = 16;

/// What the module would do for each subject, sorted by namespace and name.
pub async fn preview(
    world: &Arc<World>,
    module: &Arc<Module>,
    inventory: Option<Arc<Inventory>>,
    subjects: Vec<Subject>,
) -> Result<Vec<Conclusion>, Error> {
    let policies = world.policies.current().await;
    let session = module.session(&world.caches).await?;
    let pass = Pass {
        world: world.clone(),
        session,
        policies,
        inventory,
        module_paused: false,
        writer: None,
    };

    let mut conclusions = Vec::new();
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    let prepare = |pass: Pass, subject: Subject| async move {
        Member::prepare(&pass.session, &pass.world.routing, &pass.policies, subject.clone())
            .await
            .ok_or(subject)
    };
    for prepared in side_by_side(&pass, subjects, prepare).await {
        match prepared {
            Ok(member) => groups.entry(member.group.clone()).or_default().push(member),
            Err(subject) => conclusions.push(Conclusion::without_pass(subject, Outcome::NotMine)),
        }
    }

    let run = |pass: Pass, members| async move { pass.run(members).await.0 };
    conclusions.extend(
        side_by_side(&pass, groups.into_values().collect(), run).await.into_iter().flatten(),
    );
    conclusions.sort_by(|a, b| a.member.subject.key.cmp(&b.member.subject.key));
    Ok(conclusions)
}

async fn side_by_side<I, F>(
    pass: &Pass,
    items: Vec<I>,
    work: impl Fn(Pass, I) -> F,
) -> Vec<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let tasks =
        stream::iter(items).map(|item| tokio::spawn(work(pass.clone(), item))).buffered(WIDTH);
    tasks.map(|joined| joined.expect("a preview does not panic")).collect().await
}
