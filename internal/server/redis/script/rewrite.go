package script

import (
	"fmt"
	"strconv"

	"github.com/yuin/gopher-lua/ast"
)

// The names of the functions in hooks.go. No script can spell them.
const (
	hookConcat  = "(concat)"
	hookSet     = "(set)"
	hookReserve = "(reserve)"
	hookTable   = "(table)"
	hookKey     = "(key)"
	hookNumber  = "(number)"
	hookValues  = "(values)"
)

// rewriter turns the operations that can take any amount of memory into calls of hooks, which count it first.
// The virtual machine has no such hooks of its own. It panics at a program that is past a limit.
type rewriter struct{ depth, functions int }

func (r *rewriter) enter() {
	if r.depth++; r.depth > maxNesting {
		panic(fmt.Sprintf("the script is nested past the limit of %d levels", maxNesting))
	}
}

func (r *rewriter) block(stmts []ast.Stmt) {
	r.enter()
	for i, s := range stmts {
		stmts[i] = r.stmt(s)
	}
	r.depth--
}

func (r *rewriter) stmt(stmt ast.Stmt) ast.Stmt {
	switch s := stmt.(type) {
	case *ast.AssignStmt:
		r.exprs(s.Lhs)
		r.exprs(s.Rhs)
		return assignment(s)
	case *ast.FuncDefStmt:
		target := s.Name.Func
		if target == nil {
			target = at(s, &ast.AttrGetExpr{Object: s.Name.Receiver, Key: at(s, &ast.StringExpr{Value: s.Name.Method})})
			s.Func.ParList.Names = append([]string{"self"}, s.Func.ParList.Names...)
		}
		return r.stmt(at(s, &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{s.Func}}))
	case *ast.LocalAssignStmt:
		r.exprs(s.Exprs)
	case *ast.FuncCallStmt:
		s.Expr = r.expr(s.Expr)
	case *ast.ReturnStmt:
		r.exprs(s.Exprs)
	case *ast.DoBlockStmt:
		r.block(s.Stmts)
	case *ast.WhileStmt:
		s.Condition = r.expr(s.Condition)
		r.block(s.Stmts)
	case *ast.RepeatStmt:
		s.Condition = r.expr(s.Condition)
		r.block(s.Stmts)
	case *ast.IfStmt:
		s.Condition = r.expr(s.Condition)
		r.block(s.Then)
		r.block(s.Else)
	case *ast.NumberForStmt:
		s.Init, s.Limit, s.Step = r.bound(s.Init), r.bound(s.Limit), r.bound(s.Step)
		r.block(s.Stmts)
	case *ast.GenericForStmt:
		r.exprs(s.Exprs)
		r.block(s.Stmts)
	case *ast.GotoStmt, *ast.LabelStmt:
		panic("Lua 5.1 has no goto")
	}
	return stmt
}

// bound lets a loop count with a string of digits, as Lua does and the library does not.
func (r *rewriter) bound(e ast.Expr) ast.Expr {
	if e == nil {
		return nil
	}
	return hook(e, hookNumber, r.expr(e))
}

// assignment turns "t[k] = v" into "set(t, k, v)". With several targets, everything is evaluated into locals first.
func assignment(s *ast.AssignStmt) ast.Stmt {
	assign := func(target, value ast.Expr) ast.Stmt {
		if field, ok := target.(*ast.AttrGetExpr); ok {
			return at(s, &ast.FuncCallStmt{Expr: hook(s, hookSet, field.Object, field.Key, value)})
		}
		return at(s, &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{value}})
	}
	if len(s.Lhs) == 1 && len(s.Rhs) == 1 {
		return assign(s.Lhs[0], s.Rhs[0])
	}
	places, values := at(s, &ast.LocalAssignStmt{}), at(s, &ast.LocalAssignStmt{Exprs: s.Rhs})
	declare := func(in *ast.LocalAssignStmt) ast.Expr {
		name := fmt.Sprintf("(%d)", len(places.Names)+len(values.Names))
		in.Names = append(in.Names, name)
		return at(s, &ast.IdentExpr{Value: name})
	}
	stmts := []ast.Stmt{values}
	for _, target := range s.Lhs {
		if field, ok := target.(*ast.AttrGetExpr); ok {
			places.Exprs = append(places.Exprs, field.Object, field.Key)
			field.Object, field.Key = declare(places), declare(places)
		}
		stmts = append(stmts, assign(target, declare(values)))
	}
	if len(places.Names) > 0 {
		stmts = append([]ast.Stmt{places}, stmts...)
	}
	return at(s, &ast.DoBlockStmt{Stmts: stmts})
}

func (r *rewriter) exprs(exprs []ast.Expr) {
	for i, e := range exprs {
		exprs[i] = r.expr(e)
	}
}

func (r *rewriter) expr(expr ast.Expr) ast.Expr {
	r.enter()
	defer func() { r.depth-- }()
	switch e := expr.(type) {
	case *ast.StringConcatOpExpr:
		return hook(e, hookConcat, r.expr(e.Lhs), r.expr(e.Rhs))
	case *ast.TableExpr:
		return r.table(e)
	case *ast.NumberExpr:
		if n, ok := parseNumber(e.Value); ok { // The library would read 010 as octal.
			e.Value = strconv.FormatFloat(n, 'g', -1, 64)
		}
	case *ast.FunctionExpr:
		if r.functions++; r.functions > maxFunctions {
			panic(fmt.Sprintf("the script is past the limit of %d functions", maxFunctions))
		}
		r.block(e.Stmts)
	case *ast.FuncCallExpr:
		e.Func, e.Receiver = r.expr(e.Func), r.expr(e.Receiver)
		r.exprs(e.Args)
	case *ast.AttrGetExpr:
		e.Object, e.Key = r.expr(e.Object), r.expr(e.Key)
	case *ast.LogicalOpExpr:
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
	case *ast.RelationalOpExpr:
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
	case *ast.ArithmeticOpExpr:
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
	case *ast.UnaryMinusOpExpr:
		e.Expr = r.expr(e.Expr)
	case *ast.UnaryNotOpExpr:
		e.Expr = r.expr(e.Expr)
	case *ast.UnaryLenOpExpr:
		e.Expr = r.expr(e.Expr)
	}
	return expr
}

// table turns "{[k] = v, f()}" into "table(reserve(bytes), {[key(k)] = v, values(f())})".
func (r *rewriter) table(e *ast.TableExpr) ast.Expr {
	bytes := tableBytes
	for i, field := range e.Fields {
		field.Value = r.expr(field.Value)
		if field.Key != nil {
			bytes += entryBytes
			field.Key = hook(e, hookKey, r.expr(field.Key))
			continue
		}
		bytes += slotBytes
		if i == len(e.Fields)-1 {
			values := hook(e, hookValues, field.Value)
			values.AdjustRet = false
			field.Value = values
		}
	}
	return hook(e, hookTable, hook(e, hookReserve, at(e, &ast.NumberExpr{Value: strconv.Itoa(bytes)})), e)
}

// hook returns a call that has exactly one result.
func hook(place ast.PositionHolder, name string, args ...ast.Expr) *ast.FuncCallExpr {
	return at(place, &ast.FuncCallExpr{Func: at(place, &ast.IdentExpr{Value: name}), Args: args, AdjustRet: true})
}

// at gives a new node the line numbers of an old one.
func at[Node ast.PositionHolder](place ast.PositionHolder, node Node) Node {
	node.SetLine(place.Line())
	node.SetLastLine(place.LastLine())
	return node
}
