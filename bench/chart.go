package main

import (
	"bytes"
	"html/template"
	"math"
	"os"
)

var chart = template.Must(template.New("").Parse(`<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{{.Height}}" font-family="sans-serif" font-size="13" fill="#1f2933">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="26" font-size="15" font-weight="bold">How many times better than etcd, on three nodes (logarithmic)</text>
{{range .Marks}}<line x1="{{.X}}" x2="{{.X}}" y1="62" y2="100%" stroke="#d9dee4"/><text x="{{.X}}" y="55" text-anchor="middle" fill="#616e7c">{{.Ratio}}x</text>
{{end}}{{range .Bars}}<g transform="translate(0 {{.Y}})"><text x="16" y="13">{{.Title}}</text><rect x="{{.X}}" width="{{.Width}}" height="17" fill="#2563a8"/><text x="{{.LabelX}}" y="13">{{printf "%.1f" .Ratio}}x</text></g>
{{end}}</svg>
`))

type bar struct {
	Title               string
	Ratio               float64
	X, Y, Width, LabelX int
}

func (all results) draw(path string) error {
	const top, rowHeight, one, decade = 70, 26, 280, 130
	position := func(ratio float64) int { return one + int(decade*math.Log10(ratio)) }
	var bars, marks []bar
	for _, ratio := range []float64{1, 10, 100, 1000} {
		marks = append(marks, bar{Ratio: ratio, X: position(ratio)})
	}
	for _, r := range all {
		if r.Nodes == 3 && r.System == etcdSystem.name && r.Ratio > 0 {
			left, right := min(one, position(r.Ratio)), max(one, position(r.Ratio))
			bars = append(bars, bar{r.Title, r.Ratio, left, top + rowHeight*len(bars), right - left, right + 6})
		}
	}
	var svg bytes.Buffer
	err := chart.Execute(&svg, struct {
		Height      int
		Bars, Marks []bar
	}{top + rowHeight*len(bars) + 6, bars, marks})
	if err != nil {
		return err
	}
	return os.WriteFile(path, svg.Bytes(), 0o644)
}
