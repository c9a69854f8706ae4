package goarray

import (
	"fmt"
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/hlo"
	"goarray/goarray/internal/program"
	"goarray/pjrt"
)

// wantedLayouts returns the layouts that the options ask for, or nil.
func (c *Client) wantedLayouts(p *program.Program, o CompileOptions) (_ *hlo.Layouts, err error) {
	if o.ParameterLayouts == nil && o.ResultLayouts == nil {
		return nil, nil
	}
	l := new(hlo.Layouts)
	if l.Parameters, err = c.shapesInLayouts("parameter", p.Parameters, o.ParameterLayouts); err == nil {
		l.Results, err = c.shapesInLayouts("result", p.Results, o.ResultLayouts)
	}
	return l, err
}

func (c *Client) shapesInLayouts(role string, types []program.Type, layouts []Layout) ([]hlo.Shape, error) {
	if layouts == nil {
		layouts = make([]Layout, len(types))
	}
	if len(layouts) != len(types) {
		return nil, fault.Invalid("got %d layouts for the program's %d %ss", len(layouts), len(types), role)
	}
	shapes := make([]hlo.Shape, len(types))
	for i, t := range types {
		if slices.ContainsFunc(t.Shape, func(size int64) bool { return size < 0 }) {
			return nil, fault.Status(pjrt.Unimplemented, "%s %d has a dynamic shape; want no layout options with that", role, i)
		}
		fixed := c.quirks.AbortsOnPackedLayouts && t.DType.Packed()
		order, err := layouts[i].order(len(t.Shape))
		if err != nil {
			return nil, fmt.Errorf("%s %d: %w", role, i, err)
		}
		if order != nil && fixed {
			return nil, c.unimplemented(fmt.Sprintf("custom layouts for %s in a program, as %s %d has", t.DType, role, i))
		}
		shapes[i] = hlo.Shape{Primitive: t.Primitive(), Sizes: t.Shape}
		if (!layouts[i].Auto || fixed) && t.DType != dtype.Token {
			l := order.layout(t.DType, len(t.Shape))
			shapes[i].MajorToMinor, shapes[i].ElementBits = l.MajorToMinor, l.ElementBits
		}
	}
	return shapes, nil
}

// checkLayouts refuses code that a plugin compiled without the layouts asked for.
func (e *Executable) checkLayouts(o CompileOptions) error {
	for _, side := range []struct {
		wanted []Layout
		ports  []port
	}{{o.ParameterLayouts, e.parameters}, {o.ResultLayouts, e.results}} {
		for i, l := range side.wanted {
			have := side.ports[i].order
			if order, _ := l.order(len(l.MajorToMinor)); !l.Auto && !slices.Equal(have, e.stacked(order)) {
				return e.client.unimplemented(fmt.Sprintf("way to give %s the layout %s in this program", side.ports[i].typeString(), l))
			}
		}
	}
	return nil
}

// stacked returns the order of a port, whose first axis may count the replicas, from
// that of the program's value.
func (e *Executable) stacked(order axisOrder) axisOrder {
	if order == nil || e.signature.Replicas == 1 {
		return order
	}
	stacked := axisOrder{0}
	for _, axis := range order {
		stacked = append(stacked, axis+1)
	}
	return stacked
}

func cloneLayouts(layouts []Layout) []Layout {
	layouts = slices.Clone(layouts)
	for i, l := range layouts {
		layouts[i].MajorToMinor = slices.Clone(l.MajorToMinor)
	}
	return layouts
}
