//go:build linux

package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart has no background, and its colours stand out from white and from near black alike.
const (
	inkColour     = "#768390"
	handoffColour = "#2f81f7"
	peerColour    = "#8b949e"

	chartWidth = 760
	barsLeft   = 200
	barsWidth  = 460
	rowHeight  = 24
	panelGap   = 22
)

// chart draws a panel of bars for each number of callers: medians, with a line for the range.
func (m comparison) chart() string {
	var body strings.Builder
	y := 0
	for _, callers := range m.callers {
		y = m.panel(&body, y, callers) + panelGap
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" `+
		`font-family="Helvetica, Arial, DejaVu Sans, sans-serif" font-size="14" fill="%s">
<title>Handoff beside its peers: medians, with the range of the rounds</title>
%s</svg>
`, chartWidth, y, inkColour, body.String())
}

// panel returns the height at which it ends.
func (m comparison) panel(svg *strings.Builder, y, callers int) int {
	title, pick := "operations a second (more is better)", func(s *samples) series { return s.rate }
	if callers == 1 {
		title, pick = "milliseconds for an operation, p50 (less is better)", func(s *samples) series { return s.p50 }
	}
	shown := slices.DeleteFunc(slices.Clone(m.contenders), func(c contender) bool { return m.results[label(c.name, callers)] == nil })
	longest := 0.0
	for _, c := range shown {
		longest = max(longest, slices.Max(pick(m.results[label(c.name, callers)])))
	}
	x := func(value float64) float64 { return barsLeft + barsWidth*value/longest }

	y += rowHeight
	fmt.Fprintf(svg, `<text x="8" y="%d" font-size="15"><tspan font-weight="bold">%s:</tspan> %s</text>`+"\n", y-4, callersText(callers), title)
	for _, c := range shown {
		y += rowHeight
		s, colour := pick(m.results[label(c.name, callers)]), peerColour
		if c.program == "handoff" {
			colour = handoffColour
		}
		fmt.Fprintf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, barsLeft-10, y-4, html.EscapeString(c.title))
		fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%.1f" height="16" rx="2" fill="%s" fill-opacity="0.55"/>`, barsLeft, y-17, x(s.median())-barsLeft, colour)
		fmt.Fprintf(svg, `<path d="M%.1f %dv8m0 -4H%.1fm0 -4v8" fill="none" stroke="%s" stroke-width="1.5"/>`, x(slices.Min(s)), y-13, x(slices.Max(s)), inkColour)
		fmt.Fprintf(svg, `<text x="%.1f" y="%d" font-weight="bold">%s</text>`+"\n", x(slices.Max(s))+8, y-4, figure(s.median()))
	}
	return y
}
