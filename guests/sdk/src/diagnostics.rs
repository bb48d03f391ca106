//! Collects every problem with a subject, so that its author sees them all at once.

use crate::{Declared, Diagnostic, Service, Severity};

/// The most edits by which a key may differ from a known one and still be taken for a typo.
const TYPO_DISTANCE: usize = 2;
const OWN_PREFIX: &str = "wasm-ccm.dev/";
/// The host reads these, and modules never see them.
const HOST_KEYS: [&str; 2] = ["wasm-ccm.dev/approve", "wasm-ccm.dev/paused"];

#[derive(Debug, Default)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl Diagnostics {
    pub fn warn(
        &mut self,
        field: impl Into<String>,
        message: impl Into<String>,
    ) -> &mut Diagnostic {
        self.push(Severity::Warning, field.into(), message.into())
    }

    /// Refuses the subject.
    pub fn refuse(
        &mut self,
        field: impl Into<String>,
        message: impl Into<String>,
    ) -> &mut Diagnostic {
        self.push(Severity::Error, field.into(), message.into())
    }

    pub fn refused(&self) -> bool {
        self.0.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }

    fn push(&mut self, severity: Severity, field: String, message: String) -> &mut Diagnostic {
        self.0.push_mut(Diagnostic { severity, field, message, reason: None, condition: None })
    }

    /// Warns of annotations that have one of the module's prefixes, or nearly spell one of
    /// its keys, and that it does not read.
    pub(crate) fn warn_of_unknown_keys(
        &mut self,
        service: &Service,
        declared: &[Declared],
        prefixes: &[&str],
    ) {
        for (key, value) in &service.annotations {
            if declared.iter().any(|known| known.key == key) {
                continue;
            }
            let lowered = key.to_ascii_lowercase();
            let meant = declared
                .iter()
                .map(|known| known.key)
                .chain(HOST_KEYS)
                .filter(|known| known.len().abs_diff(key.len()) <= TYPO_DISTANCE)
                .map(|known| (strsim::osa_distance(known, &lowered), known))
                .min()
                .filter(|(distance, _)| *distance <= TYPO_DISTANCE);
            let advice = match meant {
                Some((_, known)) => format!("did you mean {known}?"),
                None if prefixes
                    .iter()
                    .chain([&OWN_PREFIX])
                    .any(|prefix| key.starts_with(prefix)) =>
                {
                    "`wasm-ccm explain` lists the keys that are read".to_owned()
                }
                None => continue,
            };
            self.warn(key, format!("unknown annotation, so {value:?} is ignored; {advice}"));
        }
    }
}
