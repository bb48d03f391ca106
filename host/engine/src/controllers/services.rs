//! The service controller: decides which group needs a pass, and when.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::time::{DelayQueue, delay_queue};

use super::queue::{Priority, Queue, Turn};

use super::{Context, backoff};
use crate::cluster::Reads;
use crate::model::{Ability, Key, fingerprint};
use crate::modules::Entry;
use crate::reconcile::{GroupId, LivePass, Next, Passed, Subject};

/// Merges a burst of Node changes into one pass.
const INPUT_DELAY: Duration = Duration::from_millis(50);
const IDLE_DELAY: Duration = Duration::from_secs(1);
/// A survey replaces direct reads from this many passes on, or this share of all groups.
const SURVEY_CROWD: usize = 4;
const SURVEY_SHARE: usize = 20;
/// Faults in a row, for one group, before the module is suspected.
const FAULTS_BEFORE_ROLLBACK: u32 = 2;

pub struct Options {
    /// Otherwise only the cluster subjects are served.
    pub serves_services: bool,
    /// Passes at once, for each module.
    pub width: usize,
    pub first_retry: Duration,
    pub cloud_timeout: Duration,
}

struct Group {
    /// Each with the fingerprint of its Service as the last pass left it.
    members: BTreeMap<Key, Option<u64>>,
    reads: Reads,
    timer: Option<delay_queue::Key>,
    failures: u32,
    faults: u32,
    waiting_since: Option<Instant>,
    quiet_at: Instant,
}

/// Where a subject is, and where its record or class puts it. They differ between a first
/// translation that names another group and the record that follows.
struct Placement {
    group: GroupId,
    routed: GroupId,
}

pub struct ServiceController {
    context: Context,
    options: Options,

    groups: HashMap<GroupId, Group>,
    placements: HashMap<Key, Placement>,
    /// One for each module, so that one cloud's outage does not hold up another.
    queues: HashMap<Option<String>, Queue>,
    timers: DelayQueue<(GroupId, Priority)>,
    passes: JoinSet<(GroupId, Passed)>,
    modules: HashMap<String, Entry>,
    started: Instant,
}

impl ServiceController {
    pub fn new(context: Context, options: Options) -> Self {
        Self {
            modules: context.registry.watch().borrow().clone(),
            context,
            options,
            groups: HashMap::new(),
            placements: HashMap::new(),
            queues: HashMap::new(),
            timers: DelayQueue::new(),
            passes: JoinSet::new(),
            started: Instant::now(),
        }
    }

    /// After `stop`, returns once the passes in flight have finished.
    pub async fn run(
        mut self,
        recheck: Arc<Notify>,
        mut cluster_wakes: mpsc::UnboundedReceiver<String>,
        stop: CancellationToken,
    ) {
        let world = self.context.world.clone();
        let (service_sender, mut services) = mpsc::unbounded_channel();
        let (input_sender, mut inputs) = mpsc::unbounded_channel();
        world.caches.services.notify(service_sender);
        world.caches.nodes.notify(input_sender.clone());
        world.caches.objects.notify(input_sender);
        let mut modules = self.context.registry.watch();
        modules.mark_changed();
        let mut policies = world.policies.0.subscribe();
        self.place_all();

        let (mut inputs_due, mut idle_due) = (None, None);
        let at = |due: Option<Instant>| sleep_until(due.unwrap_or_else(Instant::now));
        loop {
            self.start_passes();
            tokio::select! {
                () = stop.cancelled() => break,
                Some(finished) = self.passes.join_next() => {
                    let (group, passed) = finished.expect("a pass does not panic");
                    self.finish(&group, passed);
                    idle_due = Some(Instant::now() + IDLE_DELAY);
                }
                Some(key) = services.recv() => {
                    self.place(&key, Priority::Edit);
                    inputs_due.get_or_insert(Instant::now() + INPUT_DELAY);
                }
                Some(_) = inputs.recv() => drop(inputs_due.get_or_insert(Instant::now() + INPUT_DELAY)),
                () = at(inputs_due), if inputs_due.is_some() => {
                    inputs_due = None;
                    self.enqueue_all(Priority::Input, |_, group| group.reads.are_stale(&world.caches));
                }
                Some(module) = cluster_wakes.recv() => {
                    let key = Subject::cluster_key(&module).to_string();
                    self.enqueue(&GroupId { module: Some(module), key }, Priority::Edit);
                }
                Some(expired) = self.timers.next() => {
                    let (id, priority) = expired.into_inner();
                    self.groups.entry(id.clone()).and_modify(|group| group.timer = None);
                    self.enqueue(&id, priority);
                }
                // A group with a timer has its next look planned, and keeps its back-off.
                () = recheck.notified() => self.enqueue_all(Priority::Recheck, |_, group| group.timer.is_none()),
                Ok(()) = policies.changed() => self.enqueue_all(Priority::Recheck, |_, _| true),
                Ok(()) = modules.changed() => {
                    let now = modules.borrow_and_update().clone();
                    self.follow_modules(now);
                }
                () = at(idle_due), if idle_due.is_some() => {
                    idle_due = None;
                    self.context.registry.serving().iter().for_each(|module| module.forget_inventory());
                    tokio::task::spawn_blocking(crate::memory::release);
                }
            }
        }
        self.passes.join_all().await;
    }

    fn place_all(&mut self) {
        let world = self.context.world.clone();
        let has_cluster_subject = |entry: &Entry| {
            entry.module.as_ref().is_ok_and(|it| it.description().can(Ability::Cluster))
        };
        let modules = self.modules.iter().filter(|(_, entry)| has_cluster_subject(entry));
        for key in modules
            .map(|(name, _)| Subject::cluster_key(name))
            .chain(world.keys())
            .collect::<Vec<_>>()
        {
            let priority =
                if world.subject(&key).is_fresh() { Priority::Edit } else { Priority::Recheck };
            self.place(&key, priority);
        }
    }

    /// Puts the subject in its group, and asks for a pass if it has changed since the last.
    fn place(&mut self, key: &Key, priority: Priority) {
        let placement = self.placements.get(key);
        if placement.is_some_and(|it| self.is_running(&it.group)) {
            // The end of that pass looks again, and only then knows which changes were its own.
            return;
        }
        let subject = self.context.world.subject(key);
        let is_served = self.options.serves_services || subject.is_cluster();
        let routed = self.context.world.routing.group_of(&subject).filter(|_| is_served);
        if placement.map(|it| &it.routed) != routed.as_ref() {
            self.assign(key, routed.map(|routed| Placement { group: routed.clone(), routed }));
        }
        let Some(id) = self.placements.get(key).map(|placement| placement.group.clone()) else {
            return;
        };
        let group = self.groups.get_mut(&id).expect("each placement has its group");
        if group.members[key] != Some(fingerprint(&subject.service)) {
            if group.members[key].is_none()
                && subject.record.is_some_and(|record| record.unfinished)
            {
                // The last process may have had a write in flight.
                group.quiet_at = group.quiet_at.max(self.started + self.options.cloud_timeout);
            }
            self.enqueue(&id, priority);
        }
    }

    fn assign(&mut self, key: &Key, placement: Option<Placement>) {
        let old = self.placements.remove(key).map(|old| old.group);
        if let Some(old) = old.filter(|old| placement.as_ref().is_none_or(|new| new.group != *old))
        {
            let group = self.groups.get_mut(&old).expect("each placement has its group");
            group.members.remove(key);
            if group.members.is_empty() {
                group.timer.map(|timer| self.timers.remove(&timer));
                self.groups.remove(&old);
            }
        }
        if let Some(placement) = placement {
            let group = self.groups.entry(placement.group.clone()).or_insert_with(|| Group {
                members: BTreeMap::new(),
                reads: Reads::default(),
                timer: None,
                failures: 0,
                faults: 0,
                waiting_since: None,
                quiet_at: self.started,
            });
            group.members.entry(key.clone()).or_default();
            self.placements.insert(key.clone(), placement);
        }
    }

    fn is_running(&self, id: &GroupId) -> bool {
        self.queues.get(&id.module).is_some_and(|queue| queue.is_running(&id.key))
    }

    fn enqueue(&mut self, id: &GroupId, priority: Priority) {
        self.queues.entry(id.module.clone()).or_default().push(&id.key, priority);
    }

    fn enqueue_all(&mut self, priority: Priority, needs_pass: impl Fn(&GroupId, &Group) -> bool) {
        for (id, _) in self.groups.iter().filter(|(id, group)| needs_pass(id, group)) {
            self.queues.entry(id.module.clone()).or_default().push(&id.key, priority);
        }
    }

    /// A module's first load needs no pass of its own: those that asked for it are waiting.
    fn follow_modules(&mut self, now: HashMap<String, Entry>) {
        let before = std::mem::replace(&mut self.modules, now.clone());
        let changed = |name: &String| {
            before.get(name).zip(now.get(name)).is_some_and(|(old, new)| !old.is_same(new))
        };
        self.enqueue_all(Priority::Recheck, |id, _| id.module.as_ref().is_some_and(changed));
        // It may have a cluster subject, or a grant with further classes.
        self.place_all();
    }

    fn start_passes(&mut self) {
        let survey_crowd = SURVEY_CROWD.max(self.groups.len() / SURVEY_SHARE);
        for (module, queue) in &mut self.queues {
            while let Some(Turn { group: key, priority, queued_at }) =
                queue.start(self.options.width)
            {
                let id = GroupId { module: module.clone(), key };
                let Some(group) = self.groups.get_mut(&id) else {
                    queue.finish(&id.key);
                    continue;
                };
                group.timer.take().map(|timer| self.timers.remove(&timer));
                group.reads = Reads::default();
                let pass = LivePass {
                    world: self.context.world.clone(),
                    writer: self.context.writer.clone(),
                    group: id.clone(),
                    keys: group.members.keys().cloned().collect(),
                    survey_since: (queue.crowd(priority) >= survey_crowd).then_some(queued_at),
                    quiet_at: group.quiet_at,
                };
                let registry = self.context.registry.clone();
                self.passes.spawn(async move {
                    let entry = match &id.module {
                        Some(name) => Some(registry.get(name).await),
                        None => None,
                    };
                    (id, pass.run(entry).await)
                });
            }
        }
    }

    fn finish(&mut self, id: &GroupId, passed: Passed) {
        self.queues.entry(id.module.clone()).or_default().finish(&id.key);
        let group = self.groups.get_mut(id).expect("no member leaves a running group");
        let now = Instant::now();
        let mut seen: HashMap<_, _> = passed.seen.into_iter().collect();
        group.members.iter_mut().for_each(|(key, fingerprint)| *fingerprint = seen.remove(key));
        if passed.unsettled {
            group.quiet_at = now + self.options.cloud_timeout;
        }
        group.faults = if passed.fault.is_some() { group.faults + 1 } else { 0 };
        if let Some((module, key)) = passed.fault.filter(|_| group.faults >= FAULTS_BEFORE_ROLLBACK)
        {
            self.context.registry.report_fault(&module, Some(key));
        }
        let timer = group.plan_next(passed.next, self.options.first_retry);
        group.timer =
            timer.map(|(delay, priority)| self.timers.insert((id.clone(), priority), delay));
        let inputs_changed = passed.reads.are_stale(&self.context.world.caches);
        group.reads = passed.reads;

        let members: Vec<_> = group.members.keys().cloned().collect();
        if inputs_changed {
            self.enqueue(id, Priority::Input);
        }
        for (key, group_key) in passed.moved {
            let group = GroupId { module: id.module.clone(), key: group_key };
            let routed = self.placements[&key].routed.clone();
            self.assign(&key, Some(Placement { group, routed }));
        }
        members.iter().for_each(|key| self.place(key, Priority::Edit));
    }
}

impl Group {
    fn plan_next(&mut self, next: Next, first_retry: Duration) -> Option<(Duration, Priority)> {
        // The timer wheel takes no longer, and no cloud is waited for that long.
        let bounded = |delay: Duration| delay.min(Duration::from_secs(3600));
        match next {
            Next::Rest => {
                (self.failures, self.waiting_since) = (0, None);
                None
            }
            Next::Poll(asked) => {
                let waited = self.waiting_since.get_or_insert_with(Instant::now).elapsed();
                Some((bounded(backoff::poll(asked, waited)), Priority::Edit))
            }
            Next::Retry(asked) => {
                self.failures += 1;
                Some((
                    bounded(backoff::retry(first_retry, self.failures - 1).max(asked)),
                    Priority::Input,
                ))
            }
        }
    }
}
