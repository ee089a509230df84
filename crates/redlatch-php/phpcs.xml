<?xml version="1.0"?>
<ruleset name="Redlatch">
    <file>.</file>
    <arg name="extensions" value="php"/>
    <rule ref="PSR12"/>
    <rule ref="Generic.PHP.RequireStrictTypes"/>
    <rule ref="Generic.PHP.Syntax"/>
    <!-- Stubs are grouped by subject, and are never loaded. -->
    <rule ref="PSR1.Classes.ClassDeclaration.MultipleClasses">
        <exclude-pattern>stubs/*</exclude-pattern>
    </rule>
</ruleset>
