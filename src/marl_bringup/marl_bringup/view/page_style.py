"""The page's CSS. Some selectors depend on viser's markup, which test_view_page.py checks."""

STYLE = """<style>
.marl {padding: 0 .75em .5em; font-size: .8em; line-height: 1.5; overflow-wrap: anywhere}
.marl table {width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums}
.marl td {padding: 0; vertical-align: top}
.marl td + td {padding-left: .6em}
.marl td:last-child {text-align: right}
.marl h3 {margin: .2em 0; font-size: 1.2em}
.marl p {margin: .2em 0}
.marl .dim {color: #64748b}
.marl .error {color: #d11a2a}
.marl .bar {display: inline-block; height: .7em; margin-right: .4em; background: #1e293b}
.marl.fleet table {table-layout: fixed}
.marl.fleet td:first-child {width: 28%}
.marl.fleet td:last-child {width: 29%}
.marl.fleet td:nth-child(2) {white-space: nowrap; overflow: hidden; text-overflow: ellipsis}

.marl .key {display: inline-block; margin-right: .9em}
.marl .key i {display: inline-block; box-sizing: border-box; width: .9em; height: .9em;
  margin-right: .35em; vertical-align: -.1em; background: currentColor}
.marl .key .robot {clip-path: polygon(0 0, 100% 50%, 0 100%, 25% 50%)}
.marl .key .goal {border: .17em solid; border-radius: 50%; background: none}
.marl .key .pillar {width: .5em}

/* viser replaces a block at each update, but keeps its parent, so the parent scrolls.
   Blocks that are above a button have a fixed height. */
div:has(> .marl) {overflow-y: auto}
div:has(> .marl.heading) {height: 3.5em}
div:has(> .marl.legend) {height: 2.9em}
div:has(> .marl.details) {height: 9.6em}
div:has(> .marl.result) {min-height: 2em}
div:has(> .marl.fleet) {max-height: 11em}

/* viser reports an upload as successful before any robot has validated the policy. */
.mantine-Notification-root:has(.tabler-icon-check, .mantine-Loader-root) {display: none}

/* While disconnected, viser only dims the last contents, in a wrapper with this style. */
div[style^="opacity: 0.5"] {opacity: 1 !important}
div[style^="opacity: 0.5"] :is(button, .mantine-Paper-root) {opacity: .4}
div[style^="opacity: 0.5"] .marl:not(.ended, .legend) > * {display: none}
div[style^="opacity: 0.5"] .marl.heading:not(.ended)::before {
  content: "Disconnected from the viewer: the state of the fleet is unknown."; color: #d11a2a}

/* On a narrow screen viser's panel covers the canvas. Stack the two instead. */
div:has(> .mantine-Paper-root[style*="position: fixed"]) {flex-direction: column}
div:has(> .mantine-Paper-root[style*="position: fixed"]) > div {min-height: 0}
div > .mantine-Paper-root[style*="position: fixed"] {position: relative !important; flex: none;
  width: 100% !important; max-height: 50% !important}
div > .mantine-Paper-root[style*="position: fixed"] div[style*="width: 20em"] {
  width: 100vw !important}
@media (max-width: 36em) {.mantine-Notification-description {display: none}}
</style>"""
