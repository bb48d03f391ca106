//! Lets a provider change another's translation without repeating its cloud work.

/// Inside `impl Provider`: takes everything but `describe` and `translate` from `$base`.
/// `cloud_work_of!(Base, but plan)` leaves `plan` to you too.
#[macro_export]
macro_rules! cloud_work_of {
    ($base:ty) => {
        $crate::cloud_work_of!($base, but plan);
        $crate::cloud_work_of! { $base:
            plan(member: &$crate::Member<Self::Spec>, observed: &Self::Observed) -> $crate::Result<$crate::Plan<Self::Step>>;
        }
    };
    ($base:ty, but plan) => {
        type Spec = <$base as $crate::Provider>::Spec;
        type Observed = <$base as $crate::Provider>::Observed;
        type Step = <$base as $crate::Provider>::Step;

        $crate::cloud_work_of! { $base:
            portable(wish: &$crate::portable::Wish, service: &$crate::Service) -> $crate::portable::Mapped;
            observe(member: &$crate::Member<Self::Spec>, context: $crate::Context) -> $crate::Result<Self::Observed>;
            observe_group(members: &[$crate::Member<Self::Spec>], context: $crate::Context) -> Vec<$crate::Result<Self::Observed>>;
            apply(member: &$crate::Member<Self::Spec>, steps: Vec<Self::Step>, observed: &mut Self::Observed, context: $crate::Context) -> $crate::Result<()>;
            apply_group(work: Vec<$crate::Work<Self::Spec, Self::Observed, Self::Step>>, context: $crate::Context) -> Vec<$crate::Result<()>>;
            report(member: &$crate::Member<Self::Spec>, observed: &Self::Observed) -> $crate::Report;
            reconcile_cluster(context: $crate::Context, propose: &dyn Fn(Vec<$crate::Change>) -> bool) -> $crate::Report;
            configure(context: $crate::Context) -> $crate::Result<Vec<(String, String)>>;
            survey(context: $crate::Context) -> $crate::Result<Vec<$crate::InventoryItem>>;
            instances(nodes: &[$crate::Node], context: $crate::Context) -> $crate::Result<Vec<$crate::Presence>>;
        }
    };
    ($base:ty: $($method:ident($($argument:ident: $kind:ty),*) -> $output:ty;)*) => {$(
        fn $method($($argument: $kind),*) -> $output {
            <$base as $crate::Provider>::$method($($argument),*)
        }
    )*};
}
