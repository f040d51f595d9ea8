module example.com/acmed

go 1.26.0
