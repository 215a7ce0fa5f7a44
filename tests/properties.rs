//! Property tests of versions, architectures and plans. Shards are tested in runs/planning.rs, and merging in report/.

use cuda_matrix::config::{self, Request, ToolkitChoice};
use cuda_matrix::cuda::load::{DeviceCode, LoadMethod, Module};
use cuda_matrix::cuda::{Arch, Capability, CodeKind, Target, Version, VersionRange, releases};
use cuda_matrix::plan;
use itertools::{Itertools, iproduct};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use std::sync::Arc;

fn version() -> impl Strategy<Value = Version> {
    (9..15u32, 0..12u32).prop_map(|(major, minor)| Version::new(major, minor))
}

/// An operator, a major version and perhaps a minor one.
type Bound = (&'static str, u32, Option<u32>);

fn bound() -> impl Strategy<Value = Bound> {
    (select(&["", "=", "==", "!=", "<", "<=", ">", ">="][..]), 9..15u32, prop::option::of(0..12u32))
}

fn bound_text((operator, major, minor): &Bound) -> String {
    format!("{operator}{major}{}", minor.map(|minor| format!(".{minor}")).unwrap_or_default())
}

fn allows(&(operator, major, minor): &Bound, version: Version) -> bool {
    let order = (version.major, minor.and(Some(version.minor))).cmp(&(major, minor));
    match operator {
        "!=" => order.is_ne(),
        "<" => order.is_lt(),
        "<=" => order.is_le(),
        ">" => order.is_gt(),
        ">=" => order.is_ge(),
        _ => order.is_eq(),
    }
}

fn capability() -> impl Strategy<Value = Capability> {
    select(releases::GENERATIONS.iter().map(|generation| generation.capability).collect_vec())
}

fn targets() -> impl Strategy<Value = Vec<Target>> {
    let parts = (
        capability(),
        select(&[None, None, Some('a'), Some('f')][..]),
        select(&[CodeKind::Machine, CodeKind::Ptx][..]),
    );
    prop::collection::vec(parts.prop_map(|(capability, suffix, code)| Target { capability, suffix, code }), 1..5)
}

fn module(targets: &[Target]) -> Module {
    Module(
        targets
            .iter()
            .map(|&target| DeviceCode { target, ptx: (target.code == CodeKind::Ptx).then_some((8, 0)) })
            .collect(),
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_version_is_read_from_text_from_a_patch_version_and_from_the_drivers_number(version in version(), update in 0..200u32) {
        prop_assert_eq!(version.to_string().parse(), Ok(version));
        prop_assert_eq!(format!("{version}.{update}").parse(), Ok(version));
        prop_assert_eq!(Version::from_api(version.major * 1000 + version.minor * 10), version);
    }

    #[test]
    fn a_range_contains_the_versions_that_its_bounds_allow(
        alternatives in prop::collection::vec(prop::collection::vec(bound(), 1..3), 1..3),
        separator in select(&[",", ", ", " "][..]),
        version in version(),
    ) {
        let text = alternatives.iter().map(|bounds| bounds.iter().map(bound_text).join(separator)).join(" || ");
        let wanted = alternatives.iter().any(|bounds| bounds.iter().all(|bound| allows(bound, version)));
        prop_assert_eq!(text.parse::<VersionRange>().unwrap().contains(version), wanted, "{}", text);
    }

    #[test]
    fn an_architecture_or_range_that_parses_round_trips(text in "(sm_|compute_|\\+ptx|-real|[0-9]{1,12}|[.,;+ <>=!|xaf\\[\\]é\\x00]){0,6}") {
        if let Ok(arch) = text.parse::<Arch>() {
            prop_assert_eq!(arch.to_string().parse(), Ok(arch));
        }
        if let Ok(range) = text.parse::<VersionRange>() {
            prop_assert_eq!(range.to_string().parse(), Ok(range));
        }
    }

    #[test]
    fn an_architecture_round_trips_through_each_spelling(targets in targets()) {
        let arch = Arch::new(targets.clone());
        let reversed = format!("[{}]", targets.iter().rev().join(", ")).to_uppercase();
        for spelling in [arch.to_string(), arch.cmake(), reversed] {
            prop_assert_eq!(spelling.parse(), Ok(arch.clone()), "{}", spelling);
        }
        let asked = arch.gencode().iter().filter_map(|flag| Some(flag.split_once("code=").filter(|_| flag != "-gencode")?.1.to_owned())).join(" ");
        prop_assert_eq!(asked.parse(), Ok(arch.clone()));
        // PyTorch has no way to ask for PTX alone, so it may add machine code.
        let by_torch: Arch = arch.torch().parse().unwrap();
        prop_assert!(targets.iter().all(|target| by_torch.targets().contains(target)));
    }

    #[test]
    fn code_never_fits_an_older_gpu_and_more_targets_never_fit_worse(own in targets(), more in targets(), gpu in capability()) {
        prop_assert!(own.iter().all(|target| target.fits(target.capability)));
        prop_assert!(own.iter().any(|target| target.capability <= gpu) || module(&own).fit(gpu) == LoadMethod::None);
        prop_assert!(module(&[own.clone(), more].concat()).fit(gpu) <= module(&own).fit(gpu));
    }

    #[test]
    fn a_plan_is_the_product_of_its_axes_without_the_excluded_cells(
        toolkits in subsequence(&["11.8", "12.1", "12.10", "13.0"], 1..=4),
        archs in subsequence(&["sm_75", "sm_90", "compute_80", "sm_80+ptx"], 1..=4),
        links in subsequence(&["shared", "static"], 1..=2),
        excluded in (bound(), select(&["sm_75", "sm_90"][..])),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let (file, rule) = (folder.path().join("matrix.yaml"), format!("cuda: '{}', arch: {}", bound_text(&excluded.0), excluded.1));
        let axes = format!("toolkits: [{}]\narchs: [{}, 86-real]\nlink: [{}]", toolkits.join(", "), archs.join(", "), links.join(", "));
        std::fs::write(&file, format!("{axes}\ncases: a.cu\nexclude: {{ {rule} }}")).unwrap();
        std::fs::write(folder.path().join("a.cu"), "").unwrap();
        let config = config::load(std::path::Path::new("/"), &Request { config: Some(file), ..Request::default() }).unwrap();
        let named = |choice: &ToolkitChoice| if let ToolkitChoice::One(spec) = choice { Some(Arc::new(spec.clone())) } else { None };
        let planned = plan::plan(&config, &config.toolkits.iter().filter_map(named).collect_vec()).unwrap().cells;
        let resolved = plan::by_toolkit(planned).into_iter().flat_map(|(spec, cells)| plan::resolve_cells(&config, cells, spec.likely_version(), &[], None));

        let wanted = iproduct!(&toolkits, archs.iter().chain(&["sm_86"]), &links)
            .filter(|(toolkit, arch, _)| !(**arch == excluded.1 && allows(&excluded.0, toolkit.parse().unwrap())))
            .map(|(toolkit, arch, link)| format!("a/{toolkit}/{arch}/{link}"));
        prop_assert_eq!(resolved.map(|cell| cell.id()).collect_vec(), wanted.collect_vec());
    }
}
