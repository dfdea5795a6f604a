//! Renders the HTML report in Chromium, and checks its contrast, layout and escaping.

use serde_json::Value;

use crate::support::{SAMPLE_LOG_PATH, TestDirectory, assert_contains_all};
use crate::tools::{iter_array, run_tool};

/// A page that loads the report in an iframe and measures it, because the report itself allows no
/// scripts.
const PROBE_HTML: &str = r#"<iframe src="report.html" width="WIDTH" height="800" style="color-scheme: light dark"></iframe><pre id="out"></pre><script>
onload = () => {
  const page = frames[0].document, all = (selector) => [...page.querySelectorAll(selector)];
  const brightness = (element, property) => frames[0].getComputedStyle(element)[property].match(/[\d.]+/g).slice(0, 3).reduce((sum, part) => sum + part / 3, 0);
  out.textContent = JSON.stringify({
    background: brightness(page.body, 'backgroundColor'),
    foregrounds: [brightness(page.body, 'color'), brightness(all('svg text')[0], 'fill'), brightness(all('svg circle')[0], 'fill')],
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    axes: all('.overview svg, .plot svg').map((plot) => [...plot.querySelectorAll('.tick')].filter((label) => label.textContent.includes(':')).map((label) => label.getAttribute('x') + label.textContent).join()),
    marks: all('.plot svg').map((plot) => plot.querySelectorAll('.mark.event').length),
    closeUps: all('.close-up').length,
    foreign: all('script, img, link, iframe').length,
    first: all('.finding strong')[0].textContent,
    quotesMarkup: page.body.innerText.includes('img src=x'),
  });
};
</script>"#;

#[test]
#[ignore = "needs Chromium"]
fn renders_report_in_each_color_scheme_and_width() {
    let directory = TestDirectory::new();
    directory.write(
        "a.log",
        std::fs::read_to_string(SAMPLE_LOG_PATH).unwrap()
            + &"E0102 17:23:41.000000 1 a.go:1] <img src=x onerror=alert(1)>\n".repeat(9),
    );
    directory.run_ctrlog("report --html report.html a.log").expect_success();
    // Chromium's sandbox cannot be used when running as root.
    let sandbox = if rustix::process::geteuid().is_root() { "--no-sandbox" } else { "" };
    for (is_dark, width) in [(false, 1200), (true, 1200), (false, 400)] {
        directory.write("probe.html", PROBE_HTML.replace("WIDTH", &width.to_string()));
        let command_line = format!(
            "chromium --headless {sandbox} --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync
             --user-data-dir=profile --allow-file-access-from-files --blink-settings=preferredColorScheme={} --dump-dom file://{}",
            u8::from(!is_dark),
            directory.get_path_string("probe.html")
        );
        let dom = run_tool(&directory, &command_line);
        let measurements: Value = serde_json::from_str(
            dom.split_once("<pre id=\"out\">").unwrap().1.split_once("</pre>").unwrap().0,
        )
        .unwrap();
        let background = measurements["background"].as_f64().unwrap();
        assert_eq!(background < 60.0, is_dark, "{measurements}");
        assert!(
            iter_array(&measurements["foregrounds"]).all(|foreground| (foreground
                .as_f64()
                .unwrap()
                - background)
                .abs()
                > 110.0),
            "{measurements}"
        );
        assert!(
            iter_array(&measurements["axes"]).count() >= 4
                && iter_array(&measurements["axes"])
                    .all(|axis| *axis == measurements["axes"][0] && axis != ""),
            "{measurements}"
        );
        assert!(
            iter_array(&measurements["marks"]).all(|marks| marks.as_u64() >= Some(2)),
            "{measurements}"
        );
        assert_eq!([&measurements["overflow"], &measurements["foreign"]], [0, 0], "{measurements}");
        assert_contains_all(
            measurements["first"].as_str().unwrap(),
            &["17:23:02 to 17:23:06: the lease", "stalled"],
        );
        assert_eq!(
            (&measurements["closeUps"], &measurements["quotesMarkup"]),
            (&2.into(), &true.into())
        );
    }
}
